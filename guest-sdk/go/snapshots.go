package sandplug

import (
	"time"

	sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"
	snapshots "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_snapshots"
)

// SnapshotOptions are the settings of a snapshot. A zero field means the default.
type SnapshotOptions struct {
	// Name is up to 128 bytes, and not in use. Default: a random one.
	Name string
	// Memory says whether it holds the running processes too. Default: where the provider can.
	Memory Choice
	// Kept makes it outlive the instance, until it is deleted. Needs the policy's kept.snapshots.
	Kept bool
}

// Snapshot saves the sandbox, without its volumes, and returns the name for
// [SandboxOptions.Snapshot]. The sandbox runs on, though a [Process] or [Watcher] may end.
func (s *Sandbox) Snapshot(o SnapshotOptions) (string, error) {
	return ask(func() result[string] {
		options := snapshots.MakeSnapshotOptions()
		defer options.Drop()
		setUnlessZero(options.SetName, o.Name)
		setUnlessZero(options.SetKept, o.Kept)
		setChoice(options.SetMemory, o.Memory)
		return snapshots.CreateSnapshot(s.handle, options)
	})
}

// ListSnapshots names the instance's snapshots and those that its scope keeps, in order.
func ListSnapshots() ([]string, error) { return ask(snapshots.ListSnapshots) }

// DeleteSnapshot deletes one. While a sandbox that was started from it exists,
// some providers refuse, with the code "snapshot.in-use".
func DeleteSnapshot(name string) error {
	return errorOf(ask(func() done { return snapshots.DeleteSnapshot(name) }))
}

// ForkOptions are the settings of forks. A zero field means the default.
type ForkOptions struct {
	// Lifetime defaults to the policy's sandboxes.lifetime.
	Lifetime time.Duration
	// Memory says whether they have the running processes too. Default: where the provider can.
	Memory Choice
}

// A ForkResult is one fork's part of [Sandbox.Fork].
type ForkResult struct {
	Sandbox *Sandbox
	Err     error
}

// Fork makes from 1 to 256 running copies, with a result for each. They have its labels,
// variables and network rules, but not its volumes. Each counts as a create: if the caps
// have no room for all, none is made.
func (s *Sandbox) Fork(count int, o ForkOptions) ([]ForkResult, error) {
	each, err := ask(func() result[[]result[*sandboxes.Sandbox]] {
		options := snapshots.MakeForkOptions(clamp(count))
		defer options.Drop()
		setSeconds(options.SetLifetimeSeconds, o.Lifetime)
		setChoice(options.SetMemory, o.Memory)
		return snapshots.Fork(s.handle, options)
	})
	return convert(each, func(forked result[*sandboxes.Sandbox]) ForkResult {
		sandbox, err := newOwnedSandbox(unwrap(forked))
		return ForkResult{sandbox, err}
	}), err
}
