package sandplug

import (
	files "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_files"
	volumes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_volumes"
)

// VolumeOptions are the settings of a new volume: a folder that outlives the
// sandboxes that mount it, by [SandboxOptions.Volumes]. A zero field means the default.
type VolumeOptions struct {
	// Name is up to 128 bytes, and not in use. Default: a random one.
	Name string
	// Kept makes it outlive the instance, until it is deleted. Needs the policy's kept.volumes.
	Kept bool
}

// CreateVolume creates an empty volume, and returns its name.
func CreateVolume(o VolumeOptions) (string, error) {
	return ask(func() result[string] {
		options := volumes.MakeVolumeOptions()
		defer options.Drop()
		setUnlessZero(options.SetName, o.Name)
		setUnlessZero(options.SetKept, o.Kept)
		return volumes.CreateVolume(options)
	})
}

// ListVolumes names the instance's volumes and those that its scope keeps, in order.
func ListVolumes() ([]string, error) { return ask(volumes.ListVolumes) }

// DeleteVolume deletes one with its content. While a sandbox has it mounted,
// some providers refuse, with the code "volume.in-use".
func DeleteVolume(name string) error {
	return errorOf(ask(func() done { return volumes.DeleteVolume(name) }))
}

// VolumeFiles returns a volume's content, with no sandbox. Paths start at the top of the
// volume. It has no users; moving, watching and copying links may be [Unsupported].
func VolumeFiles(name string) Files {
	return Files{open: func() result[*files.Filesystem] { return volumes.VolumeFiles(name) }}
}
