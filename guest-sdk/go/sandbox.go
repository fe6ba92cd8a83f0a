package sandplug

import (
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"
)

// A Sandbox is a Linux machine. One that the instance owns lives until it is
// closed, its time is over or the instance ends, so it can serve many calls.
type Sandbox struct {
	handle    *sandboxes.Sandbox
	id        string
	destroyed bool
}

// owned has the ids of the sandboxes that this instance made and has not kept.
// It goes by id, so that all handles to a sandbox agree on what Close does.
var owned = map[string]bool{}

// SandboxInfo is what was true of a sandbox when it was asked.
type SandboxInfo struct {
	ID        string
	Template  string
	State     SandboxState
	Labels    map[string]string
	CreatedAt time.Time
	// ExpiresAt is when its timeout comes or, if it rests, when it ends. Zero means never.
	ExpiresAt time.Time
	// These are 0 where there is no cap.
	CPUs, MemoryMiB, DiskMiB uint32
	// Placement has an empty Region or GPUType where the provider names none.
	Placement Placement
}

// OpenSandbox finds a sandbox that the instance owns or was lent, or that its scope keeps.
func OpenSandbox(id string) (*Sandbox, error) {
	return newSandbox(ask(func() result[*sandboxes.Sandbox] { return sandboxes.Open(id) }))
}

// LentSandbox returns the sandbox that the embedder lent under this name, or nil.
// The plugin can work in it, but not end, pause, stop, fork or change it.
func LentSandbox(name string) (*Sandbox, error) {
	return sandboxIfAny(ask(func() result[abi.Option[*sandboxes.Sandbox]] { return sandboxes.Lent(name) }))
}

// Provider says who runs the sandboxes, such as "local".
func Provider() string { return sandboxes.Provider() }

// Supports reports whether the provider has a feature, such as "files.watch".
func Supports(feature string) bool { return sandboxes.Supports(asText(feature)) }

func newSandbox(handle *sandboxes.Sandbox, err error) (*Sandbox, error) {
	if err != nil {
		return nil, err
	}
	return &Sandbox{handle: handle, id: handle.Id()}, nil
}

func newOwnedSandbox(handle *sandboxes.Sandbox, err error) (*Sandbox, error) {
	sandbox, err := newSandbox(handle, err)
	if err == nil {
		owned[sandbox.id] = true
	}
	return sandbox, err
}

func sandboxIfAny(handle abi.Option[*sandboxes.Sandbox], err error) (*Sandbox, error) {
	if !handle.Present {
		return nil, err
	}
	return newSandbox(handle.Value, nil)
}

// ID returns what [OpenSandbox] takes.
func (s *Sandbox) ID() string { return s.id }

// Info asks the provider about the sandbox.
func (s *Sandbox) Info() (SandboxInfo, error) {
	info, err := ask(s.handle.Info)
	if err != nil {
		return SandboxInfo{}, err
	}
	return takeInfo(info), nil
}

// Close destroys a sandbox that the instance owns, and only lets go of a kept
// or lent one. That makes it right to defer, wherever the sandbox came from.
func (s *Sandbox) Close() error {
	if owned[s.id] {
		return s.Destroy()
	}
	s.handle.Drop()
	return nil
}

// Destroy ends the sandbox, with its processes and files, and succeeds if it has
// ended. A kept one frees its key. A lent one fails with the code "sandbox.lent".
func (s *Sandbox) Destroy() error {
	if s.destroyed {
		return nil
	}
	if _, err := ask(s.handle.Destroy); err != nil {
		return err
	}
	s.destroyed = true
	delete(owned, s.id)
	s.handle.Drop()
	return nil
}

func takeInfo(info *sandboxes.SandboxInfo) SandboxInfo {
	defer info.Drop()
	taken := SandboxInfo{
		ID:        info.Id(),
		Template:  info.Template(),
		State:     SandboxState(info.State()),
		Labels:    mapOf(info.Labels()),
		CreatedAt: timeAt(info.CreatedAtMillis()),
		CPUs:      info.Cpus().Value,
		MemoryMiB: info.MemoryMib().Value,
		DiskMiB:   info.DiskMib().Value,
		Placement: placementOf(info),
	}
	if expiry := info.ExpiresAtMillis(); expiry.Present {
		taken.ExpiresAt = timeAt(expiry.Value)
	}
	return taken
}
