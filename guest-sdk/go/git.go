package sandplug

import (
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	git "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_git"
)

// Git is a repository in a sandbox. It needs [Processes]. Its files are named from its top,
// no name is taken for an option or a pattern, and an empty revision means the default.
type Git struct {
	sandbox *Sandbox
	path    string
}

// Git returns the repository at, or above, a folder. That need not exist yet.
func (s *Sandbox) Git(path string) Git { return Git{s, path} }

// A Person is who commits.
type Person struct{ Name, Email string }

// A Remote is another repository, by name.
type Remote struct{ Name, URL string }

// A ResetMode says what a reset changes besides the branch.
type ResetMode uint8

// The modes, as git has them.
const (
	ResetSoft ResetMode = iota
	ResetMixed
	ResetHard
	ResetMerge
	ResetKeep
)

// A ConfigScope says which file a setting is in.
type ConfigScope uint8

// The scopes. AnyScope reads the setting in force, and writes the repository's.
const (
	AnyScope ConfigScope = iota
	LocalScope
	GlobalScope
	SystemScope
)

func (s ConfigScope) wit() abi.Option[git.ConfigScope] {
	return abi.Option[git.ConfigScope]{Value: uint8(min(max(s, LocalScope), SystemScope) - LocalScope), Present: s != AnyScope}
}

// A Transfer has the settings of a clone, a fetch, a pull or a push. A zero field means the default.
type Transfer struct {
	// Remote is by default the branch's upstream if no branch is named, and else "origin".
	Remote string
	// Branch is by default the remote's own for a clone, all for a fetch, and else the current one.
	Branch string
	// Depth fetches only this many of the newest commits.
	Depth int
	// SetUpstream has the branch follow the remote's from now on.
	SetUpstream bool
	// Secret names the secret to log in with. A refusal has the code "git.authentication".
	Secret string
	// Timeout kills git, with the code "git.timeout".
	Timeout time.Duration
}

func (t Transfer) run(call func(*git.TransferOptions) done) error {
	return errorOf(ask(func() done {
		options := git.MakeTransferOptions()
		defer options.Drop()
		setUnlessZero(options.SetRemote, t.Remote)
		setUnlessZero(options.SetBranch, t.Branch)
		setUnlessZero(options.SetDepth, clamp(t.Depth))
		setUnlessZero(options.SetUpstream, t.SetUpstream)
		setUnlessZero(options.SetSecret, t.Secret)
		setUnlessZero(options.SetTimeoutMillis, millis(t.Timeout))
		return call(options)
	}))
}

// Clone clones into the folder, which must be missing or empty.
func (g Git) Clone(url string, t Transfer) error {
	return t.run(func(o *git.TransferOptions) done { return git.Clone(g.sandbox.handle, g.path, url, o) })
}

// Fetch brings in a remote's commits, and changes no file.
func (g Git) Fetch(t Transfer) error {
	return t.run(func(o *git.TransferOptions) done { return git.Fetch(g.sandbox.handle, g.path, o) })
}

// Pull fetches and merges. It may fail with the code "git.no-upstream" or "git.conflict".
func (g Git) Pull(t Transfer) error {
	return t.run(func(o *git.TransferOptions) done { return git.Pull(g.sandbox.handle, g.path, o) })
}

// Push sends a branch, never by force. It may fail with the code "git.no-upstream" or "git.rejected".
func (g Git) Push(t Transfer) error {
	return t.run(func(o *git.TransferOptions) done { return git.Push(g.sandbox.handle, g.path, o) })
}

// Init makes the folder a repository.
func (g Git) Init(initialBranch string, bare bool) error {
	return errorOf(ask(func() done { return git.Init(g.sandbox.handle, g.path, unlessZero(initialBranch), bare) }))
}

// AddRemote adds a remote. One that exists needs overwrite.
func (g Git) AddRemote(name, url string, overwrite bool) error {
	return errorOf(ask(func() done { return git.AddRemote(g.sandbox.handle, g.path, name, url, overwrite) }))
}

// CreateBranch creates a branch at start, by default HEAD, and checks it out.
func (g Git) CreateBranch(name, start string) error {
	return errorOf(ask(func() done { return git.CreateBranch(g.sandbox.handle, g.path, name, unlessZero(start)) }))
}

// Checkout checks out a branch. It never overwrites a change.
func (g Git) Checkout(branch string) error {
	return errorOf(ask(func() done { return git.Checkout(g.sandbox.handle, g.path, branch) }))
}

// DeleteBranch deletes a branch. One that is not merged needs force.
func (g Git) DeleteBranch(name string, force bool) error {
	return errorOf(ask(func() done { return git.DeleteBranch(g.sandbox.handle, g.path, name, force) }))
}

// Add stages files and folders. "." is everything.
func (g Git) Add(files ...string) error {
	return errorOf(ask(func() done { return git.Add(g.sandbox.handle, g.path, files) }))
}

// Commit commits what is staged, as author or else the configured user, and returns its id.
func (g Git) Commit(message string, author Person, allowEmpty bool) (string, error) {
	return ask(func() result[string] {
		return git.CreateCommit(g.sandbox.handle, g.path, message, unlessZero(git.Person(author)), allowEmpty)
	})
}

// Reset moves the current branch to target, by default HEAD.
func (g Git) Reset(mode ResetMode, target string) error {
	return errorOf(ask(func() done { return git.Reset(g.sandbox.handle, g.path, uint8(mode), unlessZero(target)) }))
}

// Restore overwrites files from source, by default the index.
func (g Git) Restore(source string, files ...string) error {
	return errorOf(ask(func() done { return git.Restore(g.sandbox.handle, g.path, files, false, true, unlessZero(source)) }))
}

// Unstage overwrites files in the index from source, by default HEAD.
func (g Git) Unstage(source string, files ...string) error {
	return errorOf(ask(func() done { return git.Restore(g.sandbox.handle, g.path, files, true, false, unlessZero(source)) }))
}

// Diff returns a patch of these files, or of all, against base, by default the index.
func (g Git) Diff(base string, files ...string) ([]byte, error) {
	return ask(func() result[[]byte] { return git.Diff(g.sandbox.handle, g.path, false, unlessZero(base), files) })
}

// DiffStaged returns a patch of what is staged, against base, by default HEAD.
func (g Git) DiffStaged(base string, files ...string) ([]byte, error) {
	return ask(func() result[[]byte] { return git.Diff(g.sandbox.handle, g.path, true, unlessZero(base), files) })
}

// SetConfig changes a setting.
func (g Git) SetConfig(key, value string, scope ConfigScope) error {
	return errorOf(ask(func() done { return git.SetConfig(g.sandbox.handle, g.path, key, value, scope.wit().Value) }))
}

// SetUser sets who commits.
func (g Git) SetUser(user Person, scope ConfigScope) error {
	return errorOf(ask(func() done { return git.SetUser(g.sandbox.handle, g.path, git.Person(user), scope.wit().Value) }))
}

// StoreCredential writes a secret to the sandbox's disk, for every later git there. It needs its git.store.
func (g Git) StoreCredential(secret string) error {
	return errorOf(ask(func() done { return git.StoreCredential(g.sandbox.handle, secret) }))
}
