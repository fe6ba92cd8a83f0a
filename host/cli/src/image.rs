//! `sandplug image`.

use std::{
    io::{Write, stderr},
    path::PathBuf,
};

use sandplug::local::{ImageInfo, Local};

use crate::{
    exit::Result,
    print::{self, escape_controls},
};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Download the current image for a tag from its registry
    Pull {
        /// Like `oci://REGISTRY/NAME:TAG`
        name: String,
    },
    /// Add the image in an archive from `docker save`, or in an OCI archive
    Import {
        /// It may be compressed with gzip or zstd
        archive: PathBuf,
        /// Like `oci://localhost/NAME:TAG` [default: the name in the archive]
        name: Option<String>,
    },
    /// List the images on this machine
    List {
        /// As a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove an image. Layers that a sandbox or a snapshot needs stay
    Remove {
        /// As `list` shows it
        name: String,
    },
    /// Remove the images that nothing uses
    Prune,
}

pub(crate) async fn image(action: Action) -> Result {
    let local = Local::new()?;
    let lines = match action {
        Action::Pull { name } => vec![local.pull_image(&name, &show_progress).await?.name],
        Action::Import { archive, name } => {
            vec![local.import_image(archive, name.as_deref(), &show_progress).await?.name]
        }
        Action::List { json: true } => return print::json(&local.images().await?).await,
        Action::List { json: false } => table(&local.images().await?),
        Action::Remove { name } => return Ok(local.remove_image(&name).await?),
        Action::Prune => {
            local.prune_images().await?.iter().map(|it| format!("removed {}", it.name)).collect()
        }
    };
    print::text(&lines.into_iter().map(|line| line + "\n").collect::<String>()).await
}

pub(crate) fn show_progress(text: &str) {
    let _ = stderr().write_all(escape_controls(text).as_bytes());
}

fn table(images: &[ImageInfo]) -> Vec<String> {
    let width = images.iter().map(|image| image.name.len()).max().unwrap_or(0);
    let row = |ImageInfo { name, id, bytes, in_use, .. }: &ImageInfo| {
        let (megabytes, used) = (bytes.div_ceil(1_000_000), if *in_use { "  in use" } else { "" });
        format!("{name:width$}  {id:.19}  {megabytes:5} MB{used}")
    };
    images.iter().map(row).collect()
}

/// The template for an image that is named as Docker names it, or with `oci://`.
pub fn template_for(image: &str) -> sandplug::sandbox::Result<String> {
    if sandplug::sandbox::templates::is_image(image) {
        return sandplug_oci::parse_reference(image).map(|_| image.into());
    }
    Ok(format!("oci://{}", sandplug_oci::parse_docker_reference(image)?.whole()))
}
