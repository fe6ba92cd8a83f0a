package sandplug

import (
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"
	waiting "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_waiting"
)

// A Sandbox is a Linux machine. It lives until it is closed, its lifetime is
// over or the instance ends, so a plugin can keep one between calls.
type Sandbox struct {
	handle *sandboxes.Sandbox
	id     string
	closed bool
}

// SandboxOptions are the settings of a new sandbox. A zero field means the
// default. One that the provider cannot honour fails as [Unsupported].
type SandboxOptions struct {
	// Template defaults to the first of the policy's sandboxes.templates.
	Template string
	// Env is set for every command.
	Env map[string]string
	// Labels are for [ListSandboxes]. Names that start with "sandplug" are reserved.
	Labels map[string]string
	// Lifetime defaults to the policy's sandboxes.max-lifetime.
	Lifetime time.Duration
	// These need the policy's max-cpus, max-memory and max-disk.
	CPUs, MemoryMiB, DiskMiB uint32
}

// SandboxInfo is what was true of a sandbox when it was asked.
type SandboxInfo struct {
	ID       string
	Template string
	// State is "running", "paused", or the provider's own word.
	State                string
	Labels               map[string]string
	CreatedAt, ExpiresAt time.Time
	// These are 0 where there is no cap.
	CPUs, MemoryMiB, DiskMiB uint32
}

// CreateSandbox creates a sandbox with the default options.
func CreateSandbox() (*Sandbox, error) { return SandboxOptions{}.Create() }

// Create creates a sandbox and waits until it runs.
func (o SandboxOptions) Create() (*Sandbox, error) {
	return newSandbox(withOptions(o, sandboxes.Create))
}

// Start starts to create a sandbox, so that several can be on their way at once.
func (o SandboxOptions) Start() (*PendingSandbox, error) {
	handle, err := withOptions(o, sandboxes.StartCreate)
	if err != nil {
		return nil, err
	}
	return &PendingSandbox{handle}, nil
}

func withOptions[T any](o SandboxOptions, create func(*sandboxes.SandboxOptions) result[T]) (T, error) {
	return ask(func() result[T] {
		options := sandboxes.MakeSandboxOptions()
		defer options.Drop()
		setUnlessZero(options.SetTemplate, o.Template)
		setUnlessZero(options.SetCpus, o.CPUs)
		setUnlessZero(options.SetMemoryMib, o.MemoryMiB)
		setUnlessZero(options.SetDiskMib, o.DiskMiB)
		if o.Lifetime != 0 {
			options.SetLifetimeSeconds(count(o.Lifetime, time.Second))
		}
		for name, value := range o.Env {
			options.SetEnv(name, value)
		}
		for name, value := range o.Labels {
			options.SetLabel(name, value)
		}
		return create(options)
	})
}

func setUnlessZero[T comparable](set func(T), value T) {
	if unlessZero(value).Present {
		set(value)
	}
}

// A PendingSandbox is being created.
type PendingSandbox struct{ handle *sandboxes.PendingSandbox }

// Wait returns the sandbox, or the reason that there is none. Call it once.
func (p *PendingSandbox) Wait() (*Sandbox, error) {
	defer p.handle.Drop()
	return newSandbox(ask(p.handle.Finish))
}

func (p *PendingSandbox) subscribe() *waiting.Waitable { return p.handle.Subscribe() }

// OpenSandbox finds one of this instance's sandboxes.
func OpenSandbox(id string) (*Sandbox, error) {
	return newSandbox(ask(func() result[*sandboxes.Sandbox] { return sandboxes.Open(id) }))
}

// ListSandboxes describes this instance's sandboxes that carry all of labels, oldest first.
func ListSandboxes(labels map[string]string) ([]SandboxInfo, error) {
	var pairs []abi.Tuple2[string, string]
	for name, value := range labels {
		pairs = append(pairs, abi.Tuple2[string, string]{F0: name, F1: value})
	}
	found, err := ask(func() result[[]*sandboxes.SandboxInfo] { return sandboxes.ListSandboxes(pairs) })
	return convert(found, takeInfo), err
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

// SetLifetime makes it end this long from now, within the policy's sandboxes.max-lifetime.
func (s *Sandbox) SetLifetime(lifetime time.Duration) error {
	return errorOf(ask(func() done { return s.handle.SetLifetimeSeconds(count(lifetime, time.Second)) }))
}

// Close destroys the sandbox, with its processes and files.
// It succeeds if that has already happened.
func (s *Sandbox) Close() error {
	if s.closed {
		return nil
	}
	if _, err := ask(s.handle.Destroy); err != nil {
		return err
	}
	s.closed = true
	s.handle.Drop()
	return nil
}

func takeInfo(info *sandboxes.SandboxInfo) SandboxInfo {
	defer info.Drop()
	labels := map[string]string{}
	for _, label := range info.Labels() {
		labels[label.F0] = label.F1
	}
	return SandboxInfo{
		ID:        info.Id(),
		Template:  info.Template(),
		State:     info.State(),
		Labels:    labels,
		CreatedAt: time.UnixMilli(int64(info.CreatedAtMillis())),
		ExpiresAt: time.UnixMilli(int64(info.ExpiresAtMillis())),
		CPUs:      info.Cpus().Value,
		MemoryMiB: info.MemoryMib().Value,
		DiskMiB:   info.DiskMib().Value,
	}
}
