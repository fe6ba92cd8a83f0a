package sandplug

import (
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	telemetry "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_telemetry"
)

// Metrics are one sample of what a sandbox uses. What the provider does not measure is -1.
type Metrics struct {
	TakenAt time.Time
	// CPULoad is how busy its processors are together, from 0 to 1.
	CPULoad                           float64
	MemoryUsedBytes, MemoryTotalBytes int64
	DiskUsedBytes, DiskTotalBytes     int64
}

// Metrics returns the latest sample, or nil if none has been taken yet.
func (s *Sandbox) Metrics() (*Metrics, error) {
	latest, err := ask(func() result[abi.Option[*telemetry.Metrics]] { return telemetry.LatestMetrics(s.handle) })
	if !latest.Present {
		return nil, err
	}
	sample := latest.Value
	defer sample.Drop()
	return &Metrics{
		TakenAt:          timeAt(sample.TakenAtMillis()),
		CPULoad:          measured[float64](sample.CpuLoad()),
		MemoryUsedBytes:  measured[int64](sample.MemoryUsedBytes()),
		MemoryTotalBytes: measured[int64](sample.MemoryTotalBytes()),
		DiskUsedBytes:    measured[int64](sample.DiskUsedBytes()),
		DiskTotalBytes:   measured[int64](sample.DiskTotalBytes()),
	}, nil
}

func measured[Signed int64 | float64, N uint64 | float64](amount abi.Option[N]) Signed {
	if !amount.Present {
		return -1
	}
	return Signed(amount.Value)
}

// A LogEntry is one line of the provider's log about a sandbox.
type LogEntry struct {
	WrittenAt time.Time
	// Level is the provider's word, such as "info".
	Level   string
	Message string
}

// Logs returns the first maxEntries entries, and at most 1,000, from since on,
// oldest first. The zero time is before them all.
func (s *Sandbox) Logs(since time.Time, maxEntries int) ([]LogEntry, error) {
	entries, err := ask(func() result[[]telemetry.LogEntry] {
		return telemetry.ReadLogs(s.handle, uint64(max(0, since.UnixMilli())), clamp(maxEntries))
	})
	return convert(entries, func(entry telemetry.LogEntry) LogEntry {
		return LogEntry{timeAt(entry.WrittenAtMillis), entry.Level, entry.Message}
	}), err
}

// EntrypointLog returns the last maxBytes that the program which its template starts has written.
func (s *Sandbox) EntrypointLog(maxBytes int) ([]byte, error) {
	return ask(func() result[[]byte] { return telemetry.ReadEntrypointLog(s.handle, clamp(maxBytes)) })
}
