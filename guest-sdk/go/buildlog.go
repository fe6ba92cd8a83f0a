package sandplug

import (
	"cmp"
	"iter"
	"time"

	telemetry "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_telemetry"
)

// A BuildLog reads the output of the build of a sandbox's template. If the provider
// did not build the template, reading fails with the code "build.not-found".
type BuildLog struct {
	sandbox *Sandbox
	cursor  string
}

// A BuildLogPart is a part of a build's output.
type BuildLogPart struct {
	// Bytes can end in the middle of a character.
	Bytes []byte
	// DroppedBytes is how much output before it the provider no longer has.
	DroppedBytes int64
	// Outcome is how the build ended, in the provider's word. Only the last part has one.
	Outcome string
}

// BuildLog returns a reader that goes on from a [BuildLog.Cursor], or from the start if that is empty.
func (s *Sandbox) BuildLog(cursor string) *BuildLog { return &BuildLog{s, cursor} }

// Cursor says where the next part starts. It works in a later call too.
func (b *BuildLog) Cursor() string { return b.cursor }

// Next returns the next part, which is empty if nothing new comes before timeout.
func (b *BuildLog) Next(timeout time.Duration) (BuildLogPart, error) {
	part, err := ask(func() result[telemetry.BuildLog] {
		return telemetry.ReadBuildLog(b.sandbox.handle, unlessZero(b.cursor), millis(timeout))
	})
	b.cursor = cmp.Or(part.Cursor.Value, b.cursor)
	return BuildLogPart{part.Bytes, int64(part.DroppedBytes), part.Outcome.Value}, err
}

// Parts yields parts as they come, up to the one with the outcome, or an error.
func (b *BuildLog) Parts() iter.Seq2[BuildLogPart, error] {
	return func(yield func(BuildLogPart, error) bool) {
		for {
			part, err := b.Next(Forever)
			last := part.Outcome != "" || err != nil
			if !last && len(part.Bytes) == 0 && part.DroppedBytes == 0 {
				continue
			}
			if !yield(part, err) || last {
				return
			}
		}
	}
}
