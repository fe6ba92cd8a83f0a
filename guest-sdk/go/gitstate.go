package sandplug

import (
	"slices"
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	git "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_git"
)

// A GitStatus has a repository's changes. Branch is empty on a detached HEAD, and Commit
// before the first one.
type GitStatus struct {
	Branch, Commit, Upstream string
	// Ahead and Behind count commits against the upstream.
	Ahead, Behind int
	Files         []FileStatus
}

// A FileStatus is one file that differs.
type FileStatus struct {
	// Path is from the top of the repository. OriginalPath is what it was renamed or copied from.
	Path, OriginalPath string
	// Staged is how the index differs from HEAD, and Unstaged how the file differs from the index:
	// "", "added", "modified", "deleted", "renamed", "copied", "type-changed", "untracked" or "conflicted".
	Staged, Unstaged string
}

// A Commit is one entry of a log.
type Commit struct {
	ID         string
	Parents    []string
	Author     Person
	AuthoredAt time.Time
	Message    string
}

// HasConflicts reports whether a merge has left any file unresolved.
func (s GitStatus) HasConflicts() bool {
	return slices.ContainsFunc(s.Files, func(file FileStatus) bool { return file.Unstaged == "conflicted" })
}

// Status describes the branch and every change.
func (g Git) Status() (GitStatus, error) {
	status, err := ask(func() result[git.GitStatus] { return git.Status(g.sandbox.handle, g.path) })
	files := convert(status.Files, func(file git.FileStatus) FileStatus {
		return FileStatus{file.Path, file.OriginalPath.Value, changeName(file.Staged), changeName(file.Unstaged)}
	})
	return GitStatus{status.Branch.Value, status.Commit.Value, status.Upstream.Value, int(status.Ahead), int(status.Behind), files}, err
}

func changeName(change abi.Option[git.FileChange]) string {
	if !change.Present {
		return ""
	}
	return []string{"added", "modified", "deleted", "renamed", "copied", "type-changed", "untracked", "conflicted"}[change.Value]
}

// Branches lists the branches, and names the one that is checked out, if any is.
func (g Git) Branches() (names []string, current string, _ error) {
	found, err := ask(func() result[git.Branches] { return git.ListBranches(g.sandbox.handle, g.path) })
	return found.Names, found.Current.Value, err
}

// Remotes lists the remotes.
func (g Git) Remotes() ([]Remote, error) {
	found, err := ask(func() result[[]git.Remote] { return git.ListRemotes(g.sandbox.handle, g.path) })
	return convert(found, func(remote git.Remote) Remote { return Remote{remote.Name, remote.Url} }), err
}

// Log returns the newest commits of a revision or a range that change these files, or any.
func (g Git) Log(revision string, limit int, files ...string) ([]Commit, error) {
	found, err := ask(func() result[[]git.Commit] {
		return git.Log(g.sandbox.handle, g.path, unlessZero(revision), clamp(limit), files)
	})
	return convert(found, func(it git.Commit) Commit {
		return Commit{it.Id, it.Parents, Person(it.Author), timeAt(it.AuthoredAtMillis), it.Message}
	}), err
}

// Config returns a setting, and whether it is set.
func (g Git) Config(key string, scope ConfigScope) (value string, isSet bool, _ error) {
	found, err := ask(func() result[abi.Option[string]] { return git.GetConfig(g.sandbox.handle, g.path, key, scope.wit()) })
	return found.Value, found.Present, err
}
