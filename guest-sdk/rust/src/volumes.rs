//! Folders that outlive sandboxes, which mount them by
//! [`SandboxOptions::volume`](crate::SandboxOptions::volume).

use crate::{Failure, Files, host::volumes};

/// Creates an empty volume, and returns its name.
pub fn create(options: &VolumeOptions) -> Result<String, Failure> {
    Ok(volumes::create_volume(options.to_wit())?)
}

/// The names of the instance's volumes and of those that its scope keeps, in order.
pub fn list() -> Result<Vec<String>, Failure> {
    Ok(volumes::list_volumes()?)
}

/// Deletes one with its content. While it is mounted, some providers refuse, as `volume.in-use`.
pub fn delete(name: &str) -> Result<(), Failure> {
    Ok(volumes::delete_volume(name)?)
}

/// Its content, with no sandbox. Paths start at the top of the volume.
pub fn files(name: &str) -> Result<Files, Failure> {
    Ok(Files(volumes::volume_files(name)?))
}

/// Settings for a volume.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct VolumeOptions {
    name: Option<String>,
    kept: bool,
}

impl VolumeOptions {
    /// Starts from the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Up to 128 bytes of text. One in use fails as `volume.exists`. Default: a random name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Whether it outlives the instance, until it is deleted. Needs `kept.volumes`. Default: no.
    pub fn kept(self, kept: bool) -> Self {
        Self { kept, ..self }
    }

    fn to_wit(&self) -> volumes::VolumeOptions {
        let options = volumes::VolumeOptions::new();
        if let Some(name) = &self.name {
            options.set_name(name);
        }
        options.set_kept(self.kept);
        options
    }
}
