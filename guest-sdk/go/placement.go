package sandplug

import sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"

// A Placement is where a sandbox runs, and on what. The zero value asks for what every provider has.
type Placement struct {
	// Region is the provider's word. Needs the policy's sandboxes.regions.
	// Default: the first of those, else the provider's choice.
	Region string
	// Spot is cheaper capacity, which the provider may take back.
	Spot bool
	// Ephemeral means no lasting disk, so that it can neither rest nor be forked.
	Ephemeral bool
	// GPUs needs the policy's sandboxes.max-gpus.
	GPUs uint32
	// GPUType is the provider's word. Default: its choice.
	GPUType string
	// OS is "linux", the default, or "macos", which needs the policy's sandboxes.macos.
	OS string
}

func (p Placement) applyTo(options *sandboxes.SandboxOptions) {
	setUnlessZero(options.SetRegion, p.Region)
	setUnlessZero(options.SetSpot, p.Spot)
	setUnlessZero(options.SetEphemeral, p.Ephemeral)
	setUnlessZero(options.SetOs, p.OS)
	if p.GPUs != 0 || p.GPUType != "" {
		options.SetGpus(p.GPUs, unlessZero(p.GPUType))
	}
}

func placementOf(info *sandboxes.SandboxInfo) Placement {
	return Placement{
		Region:    info.Region().Value,
		Spot:      info.Spot(),
		Ephemeral: info.Ephemeral(),
		GPUs:      info.Gpus(),
		GPUType:   info.GpuType().Value,
		OS:        info.Os(),
	}
}
