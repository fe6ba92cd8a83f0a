package sandplug

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"unicode/utf8"

	"sandplug.invalid/sandplug/internal/abi"
	failures "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_failures"
	files "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_files"
)

const codeTooLarge = "file.too-large"

// Files are the files of a volume, or of a sandbox as one user. In a sandbox, a
// relative path, or one that starts with "~/", is under /home/user.
type Files struct {
	open func() result[*files.Filesystem]
	user string
}

// Files returns the sandbox's files, as "user".
func (s *Sandbox) Files() Files {
	return Files{open: func() result[*files.Filesystem] {
		return abi.Ok[*files.Filesystem, failures.Failure](files.MakeFilesystem(s.handle))
	}}
}

// As returns the same files as another user, who owns what is created.
func (f Files) As(user string) Files { return Files{f.open, user} }

// withFiles holds a handle for one operation only, so that Files needs no Close.
func withFiles[T any](f Files, operation func(*files.Filesystem) result[T]) (zero T, _ error) {
	handle, err := ask(f.open)
	if err != nil {
		return zero, err
	}
	defer handle.Drop()
	return ask(func() result[T] {
		setUnlessZero(handle.SetUser, f.user)
		return operation(handle)
	})
}

// ReadFile returns a whole file, of any size that fits the plugin's memory.
func (f Files) ReadFile(path string) ([]byte, error) { return f.ReadAtMost(path, math.MaxInt32) }

// ReadText is ReadFile for text. What is not UTF-8 fails with the code "file.not-text".
func (f Files) ReadText(path string) (string, error) { return readText(path, f.ReadFile) }

func readText(path string, read func(string) ([]byte, error)) (string, error) {
	content, err := read(path)
	if !utf8.Valid(content) {
		return "", Failf(Invalid, "file.not-text", "%s is not UTF-8 text", path)
	}
	return string(content), err
}

// ReadAtMost returns a whole file. One over maxBytes fails with the code "file.too-large".
func (f Files) ReadAtMost(path string, maxBytes int) ([]byte, error) {
	content, err := withFiles(f, func(h *files.Filesystem) result[[]byte] {
		return h.Read(path, min(clamp(maxBytes), maxCallBytes))
	})
	var failure *Failure
	if maxBytes > maxCallBytes && errors.As(err, &failure) && failure.Code == codeTooLarge {
		return f.readInChunks(path, int64(clamp(maxBytes)))
	}
	return content, err
}

func (f Files) readInChunks(path string, maxBytes int64) ([]byte, error) {
	tooLarge := Failf(Limit, codeTooLarge, "%s: larger than %d bytes", path, maxBytes)
	// Only a hint, but growing by doubling would take three times the memory.
	entry, _ := f.Stat(path)
	if entry.Size > maxBytes {
		return nil, tooLarge
	}
	reader, err := f.Open(path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	content := bytes.NewBuffer(make([]byte, 0, entry.Size+bytes.MinRead))
	if size, err := content.ReadFrom(io.LimitReader(reader, maxBytes+1)); err != nil {
		return nil, err
	} else if size > maxBytes {
		return nil, tooLarge
	}
	return content.Bytes(), nil
}

// A ReadResult is one file's part of [Files.ReadMany].
type ReadResult struct {
	Content []byte
	Err     error
}

// ReadMany reads several files at once, within 16 MiB in all, with a result for each.
func (f Files) ReadMany(paths ...string) ([]ReadResult, error) {
	each, err := withFiles(f, func(h *files.Filesystem) result[[]result[[]byte]] {
		return h.ReadMany(paths, maxCallBytes)
	})
	return convert(each, func(read result[[]byte]) ReadResult {
		content, err := unwrap(read)
		return ReadResult{content, err}
	}), err
}

// WriteFile creates or replaces a file of any size, and creates its parents.
func (f Files) WriteFile(path string, content []byte) error {
	if len(content) <= maxCallBytes {
		return errorOf(withFiles(f, func(h *files.Filesystem) done { return h.Write(path, content) }))
	}
	writer, err := f.Create(path)
	if err != nil {
		return err
	}
	// Close reports a failed write too.
	_, _ = writer.Write(content)
	return writer.Close()
}

// A NewFile is one file for [Files.WriteMany].
type NewFile struct {
	Path    string
	Content []byte
	// Mode, if it is 0, is that of the existing file, or else 0o644.
	Mode fs.FileMode
}

// WriteMany writes several files at once, within 16 MiB in all. If one is denied,
// none is written. Otherwise the error joins an [*fs.PathError] for each that failed.
func (f Files) WriteMany(batch ...NewFile) error {
	each, err := withFiles(f, func(h *files.Filesystem) result[[]done] {
		return h.WriteMany(convert(batch, func(file NewFile) files.NewFile {
			return files.NewFile{Path: file.Path, Content: file.Content, Mode: unlessZero(unixMode(file.Mode))}
		}))
	})
	if err != nil {
		return err
	}
	return joinFailures("write", convert(batch, func(file NewFile) string { return file.Path }), each)
}

func joinFailures(operation string, paths []string, each []done) error {
	var failed []error
	for i, outcome := range each {
		if _, err := unwrap(outcome); err != nil {
			failed = append(failed, &fs.PathError{Op: operation, Path: paths[i], Err: err})
		}
	}
	return errors.Join(failed...)
}

// ReadDir lists a folder's own entries, sorted by name.
func (f Files) ReadDir(path string) ([]Entry, error) { return f.Walk(path, 1) }

// Walk lists a folder to depth levels, sorted by path. More than 100,000 entries fail as [Limit].
func (f Files) Walk(path string, depth int) ([]Entry, error) {
	entries, err := withFiles(f, func(h *files.Filesystem) result[[]files.Entry] {
		return h.ListDir(path, clamp(depth))
	})
	return convert(entries, newEntry), err
}

// Stat describes a path. A link is described, not followed.
func (f Files) Stat(path string) (Entry, error) {
	entry, err := withFiles(f, func(h *files.Filesystem) result[files.Entry] { return h.Stat(path) })
	if err != nil {
		return Entry{}, err
	}
	return newEntry(entry), nil
}

// Exists reports whether Stat would find the path.
func (f Files) Exists(path string) (bool, error) {
	return withFiles(f, func(h *files.Filesystem) result[bool] { return h.Exists(path) })
}

// MkdirAll creates a folder and its parents. It succeeds if the folder exists.
func (f Files) MkdirAll(path string) error {
	return errorOf(withFiles(f, func(h *files.Filesystem) done { return h.MakeDir(path) }))
}

// Rename moves a path, replacing a file at destination and creating its parents.
func (f Files) Rename(source, destination string) error {
	return errorOf(withFiles(f, func(h *files.Filesystem) done { return h.Rename(source, destination) }))
}

// Remove removes a file, a link or an empty folder.
func (f Files) Remove(path string) error {
	return errorOf(withFiles(f, func(h *files.Filesystem) done { return h.Remove(path, false) }))
}

// RemoveAll removes a path and everything under it.
func (f Files) RemoveAll(path string) error {
	return errorOf(withFiles(f, func(h *files.Filesystem) done { return h.Remove(path, true) }))
}

// Chmod sets the permission bits, such as 0o755.
func (f Files) Chmod(path string, mode fs.FileMode) error {
	return errorOf(withFiles(f, func(h *files.Filesystem) done { return h.Chmod(path, unixMode(mode)) }))
}
