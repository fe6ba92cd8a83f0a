package sandplug

import (
	"io/fs"
	"time"

	files "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_files"
)

// An Entry describes a file, a folder or a link.
type Entry struct {
	Name, Path string
	// Size is 0 for anything but a regular file.
	Size int64
	// Mode has the type and the permissions. A socket, FIFO or device is [fs.ModeIrregular].
	Mode    fs.FileMode
	ModTime time.Time
	// Target is where a link points.
	Target string
}

var entryTypes = [...]fs.FileMode{
	files.EntryKind_File:    0,
	files.EntryKind_Dir:     fs.ModeDir,
	files.EntryKind_Symlink: fs.ModeSymlink,
	files.EntryKind_Other:   fs.ModeIrregular,
}

// specialBits are those that Go keeps elsewhere than Unix does.
var specialBits = [...]struct {
	mode fs.FileMode
	unix uint32
}{{fs.ModeSetuid, 0o4000}, {fs.ModeSetgid, 0o2000}, {fs.ModeSticky, 0o1000}}

func newEntry(entry files.Entry) Entry {
	mode := fs.FileMode(entry.Mode).Perm() | entryTypes[entry.Kind]
	for _, bit := range specialBits {
		if entry.Mode&bit.unix != 0 {
			mode |= bit.mode
		}
	}
	modified := time.UnixMilli(int64(entry.ModifiedAtMillis))
	return Entry{entry.Name, entry.Path, int64(entry.Size), mode, modified, entry.Target.Value}
}

// unixMode takes both fs.ModeSticky|0o777 and 0o1777.
func unixMode(mode fs.FileMode) uint32 {
	unix := uint32(mode & 0o7777)
	for _, bit := range specialBits {
		if mode&bit.mode != 0 {
			unix |= bit.unix
		}
	}
	return unix
}
