package sandplug

import (
	"io"
	"iter"
	"slices"
	"time"

	files "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_files"
	waiting "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_waiting"
)

// A Reader is a file that is being read, and an [io.ReadCloser].
// Each read is a host call, so put small ones behind a bufio.Reader.
type Reader struct{ handle *files.Reader }

// Open starts to read a file of any size.
func (f Files) Open(path string) (*Reader, error) {
	handle, err := withFiles(f, func(h *files.Filesystem) result[*files.Reader] { return h.OpenReader(path) })
	if err != nil {
		return nil, err
	}
	return &Reader{handle}, nil
}

// Read reads the next bytes.
func (r *Reader) Read(buffer []byte) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	chunk, err := ask(func() result[[]byte] { return r.handle.Read(uint32(min(len(buffer), chunkBytes))) })
	if err == nil && len(chunk) == 0 {
		err = io.EOF
	}
	return copy(buffer, chunk), err
}

// Close stops reading.
func (r *Reader) Close() error {
	r.handle.Drop()
	return nil
}

func (r *Reader) subscribe() *waiting.Waitable { return r.handle.Subscribe() }

// A Writer is a file that is being written, and an [io.WriteCloser].
// Each write is a host call, so put small ones behind a bufio.Writer.
type Writer struct {
	handle *files.Writer
	err    error
	closed bool
}

// Create starts to create or replace a file of any size.
func (f Files) Create(path string) (*Writer, error) {
	handle, err := withFiles(f, func(h *files.Filesystem) result[*files.Writer] { return h.OpenWriter(path) })
	if err != nil {
		return nil, err
	}
	return &Writer{handle: handle}, nil
}

// Write appends bytes. After one error, every write and Close returns it.
func (w *Writer) Write(bytes []byte) (written int, _ error) {
	if w.err == nil {
		written, w.err = writeChunks(bytes, w.handle.Write)
	}
	return written, w.err
}

// Close completes the file. Only a nil error says that it is whole.
func (w *Writer) Close() error {
	if !w.closed && w.err == nil {
		_, w.err = ask(w.handle.Finish)
	}
	w.closed = true
	w.handle.Drop()
	return w.err
}

func writeChunks(bytes []byte, write func([]byte) done) (written int, _ error) {
	for chunk := range slices.Chunk(bytes, chunkBytes) {
		if _, err := ask(func() done { return write(chunk) }); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// A ChangeKind says what happened to a watched path.
type ChangeKind string

// The kinds of change.
const (
	Created    ChangeKind = "created"    // it appeared, new or moved here
	Written    ChangeKind = "written"    // one write can be reported more than once
	Removed    ChangeKind = "removed"    // it was removed
	Renamed    ChangeKind = "renamed"    // it was moved away
	Attributes ChangeKind = "attributes" // its mode, owner or times changed
	Overflow   ChangeKind = "overflow"   // changes came too fast, and some were lost
)

// changeKinds is in the host's order.
var changeKinds = [...]ChangeKind{Created, Written, Removed, Renamed, Attributes, Overflow}

// A Change happened under a watched folder.
type Change struct {
	Kind ChangeKind
	// Path is relative to the folder.
	Path string
}

// A Watcher reports the changes under a folder until it is closed.
type Watcher struct{ handle *files.Watcher }

// Watch reports the changes to a folder's own entries from now on.
func (f Files) Watch(path string) (*Watcher, error) { return f.watch(path, false) }

// WatchAll reports the changes at any depth under a folder from now on.
func (f Files) WatchAll(path string) (*Watcher, error) { return f.watch(path, true) }

func (f Files) watch(path string, recursive bool) (*Watcher, error) {
	handle, err := withFiles(f, func(h *files.Filesystem) result[*files.Watcher] { return h.Watch(path, recursive) })
	if err != nil {
		return nil, err
	}
	return &Watcher{handle}, nil
}

// Changes yields changes until there has been none for idle, or up to an error.
// An idle time of 0 yields those that are waiting.
func (w *Watcher) Changes(idle time.Duration) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for {
			// One at a time, so that a loop that breaks loses none.
			next, err := ask(func() result[[]files.Change] { return w.handle.Read(1, millis(idle)) })
			if err != nil {
				yield(Change{}, err)
			}
			if len(next) == 0 || !yield(Change{changeKinds[next[0].Kind], next[0].Path}, nil) {
				return
			}
		}
	}
}

// Close ends the watch.
func (w *Watcher) Close() error {
	w.handle.Drop()
	return nil
}

func (w *Watcher) subscribe() *waiting.Waitable { return w.handle.Subscribe() }
