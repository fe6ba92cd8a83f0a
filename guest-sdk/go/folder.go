package sandplug

import (
	files "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_files"
	folders "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_folders"
)

// A Folder is a folder of the host, granted by name. Paths are relative to the
// folder, which is ".", and cannot leave it. Reads and writes move at most
// 16 MiB; copies have no such limit.
type Folder struct{ handle *folders.Folder }

// OpenFolder opens a granted folder.
func OpenFolder(name string) (*Folder, error) {
	handle, err := ask(func() result[*folders.Folder] { return folders.Open(name) })
	if err != nil {
		return nil, err
	}
	return &Folder{handle}, nil
}

// Close lets go of the folder.
func (f *Folder) Close() error {
	f.handle.Drop()
	return nil
}

// ReadFile returns a whole file.
func (f *Folder) ReadFile(path string) ([]byte, error) {
	return ask(func() result[[]byte] { return f.handle.Read(path, maxCallBytes) })
}

// ReadText is ReadFile for text. What is not UTF-8 fails with the code "file.not-text".
func (f *Folder) ReadText(path string) (string, error) { return readText(path, f.ReadFile) }

// WriteFile creates or replaces a file, and creates its parents.
func (f *Folder) WriteFile(path string, content []byte) error {
	return errorOf(ask(func() done { return f.handle.Write(path, content) }))
}

// ReadDir lists a folder's own entries, sorted by name.
func (f *Folder) ReadDir(path string) ([]Entry, error) {
	entries, err := ask(func() result[[]files.Entry] { return f.handle.ListDir(path) })
	return convert(entries, newEntry), err
}

// Copied is what a copy moved: the number of files and links, and their size.
type Copied struct{ Files, Bytes int64 }

// CopyToSandbox copies a file or a tree, with its modes and links, leaving out
// what .gitignore-style patterns match. The bytes never pass through the plugin.
func (f *Folder) CopyToSandbox(source string, to Files, destination string, exclude ...string) (Copied, error) {
	return copyTree(to, exclude, func(to *files.Filesystem, options *folders.CopyOptions) result[folders.Copied] {
		return f.handle.CopyToSandbox(source, to, destination, options)
	})
}

// RepositoryOptions are settings for [Folder.CopyRepositoryToSandbox].
type RepositoryOptions struct {
	// Exclude has .gitignore-style patterns for what to leave out.
	Exclude []string
	// IncludeIgnored also copies what git ignores and does not track.
	IncludeIgnored bool
}

// CopiedRepository is what a copy of a repository moved, and what it did not.
type CopiedRepository struct {
	Copied
	// Ignored has the first 100 paths that git ignores and that were left out.
	Ignored []string
}

// CopyRepositoryToSandbox is CopyToSandbox without what git ignores and does not
// track. Each .git goes in with its history, and without credentials, hooks or reflogs.
func (f *Folder) CopyRepositoryToSandbox(source string, to Files, destination string, o RepositoryOptions) (CopiedRepository, error) {
	done, err := copyWith(to, o.Exclude, func(to *files.Filesystem, options *folders.CopyOptions) result[folders.CopiedRepository] {
		return f.handle.CopyRepositoryToSandbox(source, to, destination, options, o.IncludeIgnored)
	})
	return CopiedRepository{newCopied(done.Copied), done.Ignored}, err
}

// CopyFromSandbox copies the other way. It strips setuid and setgid bits, and
// refuses links that lead out of the tree.
func (f *Folder) CopyFromSandbox(from Files, source, destination string, exclude ...string) (Copied, error) {
	return copyTree(from, exclude, func(from *files.Filesystem, options *folders.CopyOptions) result[folders.Copied] {
		return f.handle.CopyFromSandbox(from, source, destination, options)
	})
}

type copier[T any] func(*files.Filesystem, *folders.CopyOptions) result[T]

func copyTree(sandbox Files, exclude []string, run copier[folders.Copied]) (Copied, error) {
	copied, err := copyWith(sandbox, exclude, run)
	return newCopied(copied), err
}

func copyWith[T any](sandbox Files, exclude []string, run copier[T]) (T, error) {
	return withFiles(sandbox, func(handle *files.Filesystem) result[T] {
		options := folders.MakeCopyOptions()
		defer options.Drop()
		for _, pattern := range exclude {
			options.Exclude(pattern)
		}
		return run(handle, options)
	})
}

func newCopied(copied folders.Copied) Copied {
	return Copied{int64(copied.Files), int64(copied.Bytes)}
}
