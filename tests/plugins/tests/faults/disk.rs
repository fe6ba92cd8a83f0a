//! A small disk for a home, which can be filled and can lose its power.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use tempfile::TempDir;

const BYTES: u64 = 96 << 20;

pub(crate) struct Disk(TempDir);

fn run(folder: &Path, script: &str) -> Result<()> {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output()?;
    ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

impl Disk {
    /// The caller has a mount namespace of its own.
    pub(crate) fn new() -> Result<Self> {
        let disk = Self(TempDir::new()?);
        File::create(disk.image())?.set_len(BYTES)?;
        run(
            disk.0.path(),
            "/sbin/mkfs.ext4 -q -b 4096 -m 0 -E lazy_itable_init=0 image; mkdir mounted",
        )?;
        disk.mount().map(|()| disk)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.0.path().join("mounted")
    }

    pub(crate) fn fill(&self) -> Result<()> {
        let error = io::copy(&mut io::repeat(1), &mut File::create(self.filler())?).unwrap_err();
        ensure!(error.kind() == io::ErrorKind::StorageFull, error);
        Ok(())
    }

    pub(crate) fn make_room(&self) {
        let _ = fs::remove_file(self.filler());
    }

    /// What has reached the disk by now. The kernel may be writing, so it is read until it is still.
    pub(crate) fn written(&self) -> Result<Vec<u8>> {
        let mut image = fs::read(self.image())?;
        loop {
            let again = fs::read(self.image())?;
            if again == image {
                return Ok(image);
            }
            image = again;
        }
    }

    /// Comes back with only what was [`written`](Self::written).
    pub(crate) fn restart_with(&self, image: &[u8]) -> Result<()> {
        run(self.0.path(), "umount -l mounted; rm image")?;
        fs::write(self.image(), image)?;
        self.mount()
    }

    fn mount(&self) -> Result<()> {
        // So that nothing is saved by luck: not by the journal's timer, nor by ext4's guesses.
        run(self.0.path(), "mount -o loop,commit=300,noauto_da_alloc image mounted")
    }

    fn image(&self) -> PathBuf {
        self.0.path().join("image")
    }

    fn filler(&self) -> PathBuf {
        self.home().join("filler")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = run(self.0.path(), "umount -l mounted");
    }
}
