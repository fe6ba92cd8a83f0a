package sandplug

import (
	"os"
	"unicode/utf8"
)

// RunLive is like [Cmd.Run], but shows the output to the embedder as it comes,
// and keeps only the last keepBytes of each stream.
func (c *Cmd) RunLive(keepBytes int) (Result, error) {
	result := Result{ExitStatus: ExitStatus{Code: -1}}
	process, err := c.Start()
	if err != nil {
		return result, err
	}
	defer process.Close()

	stdout, stderr := tail{capacity: max(keepBytes, 0)}, tail{capacity: max(keepBytes, 0)}
	for event, err := range process.Events() {
		if err != nil {
			return result, err
		}
		switch event := event.(type) {
		case Stdout:
			// An embedder that has stopped watching still gets its result.
			_, _ = os.Stdout.Write(event)
			stdout.push(event)
		case Stderr:
			_, _ = os.Stderr.Write(event)
			stderr.push(event)
		case Dropped:
			result.DroppedBytes += int64(event)
		case Interrupted:
			result.Interrupted = true
		case ExitStatus:
			result.ExitStatus = event
		}
	}
	var cutStdout, cutStderr int64
	result.Stdout, cutStdout = stdout.take()
	result.Stderr, cutStderr = stderr.take()
	result.DroppedBytes += cutStdout + cutStderr
	return result, nil
}

// A tail is the last bytes of a stream.
type tail struct {
	capacity int
	bytes    []byte
	dropped  int64
}

func (t *tail) push(bytes []byte) {
	t.bytes = append(t.bytes, bytes...)
	t.discard(max(0, len(t.bytes)-t.capacity))
}

// take returns what is kept, never from a cut inside a character, and how many bytes came before.
func (t *tail) take() ([]byte, int64) {
	for range utf8.UTFMax - 1 {
		if t.dropped > 0 && len(t.bytes) > 0 && !utf8.RuneStart(t.bytes[0]) {
			t.discard(1)
		}
	}
	bytes, dropped := t.bytes, t.dropped
	t.bytes, t.dropped = nil, 0
	return bytes, dropped
}

func (t *tail) discard(count int) {
	t.bytes = t.bytes[count:]
	t.dropped += int64(count)
}
