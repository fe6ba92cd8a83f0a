package sandplug

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"
	waiting "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_waiting"
)

// SandboxOptions are the settings of a new sandbox. A zero field means the
// default. One that the provider cannot honour fails as [Unsupported].
type SandboxOptions struct {
	// Template defaults to the first of the policy's sandboxes.templates.
	Template string
	// Snapshot is the name of one to start from, in place of a template.
	Snapshot string
	// Env is set for every command.
	Env map[string]string
	// SecretEnv has, for each variable, the name of a secret. Needs that secret's env.
	SecretEnv map[string]string
	// HeaderRules has, for each host, headers that the provider adds. Needs platform.header-rules.
	HeaderRules map[string]map[string]string
	// Identities has, for each name in header rules, a token's audience. Needs platform.audiences.
	Identities map[string]string
	// PlatformSecrets has, for each variable, one of the policy's platform.secrets.
	PlatformSecrets map[string]string
	// Proxy is one of platform.proxies, and ProxyLogin names a secret that is its USER:PASSWORD.
	Proxy, ProxyLogin string
	// VendorOptions are more for the vendor's create request. Needs platform.vendor-options.
	VendorOptions map[string]json.RawMessage
	// Labels are for [ListSandboxes]. Names that start with "sandplug" are reserved.
	Labels map[string]string
	// Lifetime is how long it runs until its timeout. Default: the policy's sandboxes.lifetime.
	Lifetime time.Duration
	// Timers say what happens then, and while it is idle or rests.
	Timers Timers
	// Network is what it may reach. Default: all that the policy allows.
	Network *NetworkRules
	// PublicPorts makes its URLs work without their headers. Needs the policy's ports.public.
	PublicPorts bool
	// Disposable promises that it will never be kept, which makes a local one quicker.
	Disposable bool
	// Volumes maps a path to the name of the volume to mount there.
	Volumes map[string]string
	// These need the policy's max-cpus, max-memory and max-disk.
	CPUs, MemoryMiB, DiskMiB uint32
	// Placement is where it runs, and on what.
	Placement Placement
}

// CreateSandbox creates a sandbox with the default options.
func CreateSandbox() (*Sandbox, error) { return SandboxOptions{}.Create() }

// Create creates a sandbox and waits until it runs.
func (o SandboxOptions) Create() (*Sandbox, error) {
	return newOwnedSandbox(withOptions(o, sandboxes.Create))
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
	return withTimers(o.Timers, func(timers *sandboxes.Timers) result[T] {
		options := sandboxes.MakeSandboxOptions()
		defer options.Drop()
		options.SetTimers(timers)
		setUnlessZero(options.SetTemplate, o.Template)
		setUnlessZero(options.SetSnapshot, o.Snapshot)
		setUnlessZero(options.SetPublicPorts, o.PublicPorts)
		setUnlessZero(options.SetDisposable, o.Disposable)
		setUnlessZero(options.SetCpus, o.CPUs)
		setUnlessZero(options.SetMemoryMib, o.MemoryMiB)
		setUnlessZero(options.SetDiskMib, o.DiskMiB)
		setSeconds(options.SetLifetimeSeconds, o.Lifetime)
		o.Placement.applyTo(options)
		if o.Network != nil {
			options.SetNetwork(sandboxes.NetworkRules(*o.Network))
		}
		for name, value := range o.Env {
			options.SetEnv(name, value)
		}
		for name, secret := range o.SecretEnv {
			options.SetSecretEnv(name, secret)
		}
		for host, headers := range o.HeaderRules {
			for name, value := range headers {
				options.AddHeaderRule(host, name, value)
			}
		}
		for name, audience := range o.Identities {
			options.AddIdentity(name, audience)
		}
		for name, secret := range o.PlatformSecrets {
			options.AttachSecret(name, secret)
		}
		if o.Proxy != "" || o.ProxyLogin != "" {
			options.SetProxy(o.Proxy, unlessZero(o.ProxyLogin))
		}
		for name, value := range o.VendorOptions {
			options.SetVendorOption(name, string(value))
		}
		for name, value := range o.Labels {
			options.SetLabel(name, value)
		}
		for _, path := range slices.Sorted(maps.Keys(o.Volumes)) {
			options.MountVolume(o.Volumes[path], path)
		}
		return create(options)
	})
}

// A PendingSandbox is being created.
type PendingSandbox struct{ handle *sandboxes.PendingSandbox }

// Wait returns the sandbox, or the reason that there is none. Call it once.
func (p *PendingSandbox) Wait() (*Sandbox, error) {
	defer p.handle.Drop()
	return newOwnedSandbox(ask(p.handle.Finish))
}

func (p *PendingSandbox) subscribe() *waiting.Waitable { return p.handle.Subscribe() }
