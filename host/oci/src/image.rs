//! A container image for this machine's processor. Everything here blocks.

use std::{
    collections::BTreeMap,
    env::consts::ARCH,
    fmt::Display,
    io::{self, Read},
    path::Path,
};

use bytes::{Buf, Bytes};
use oci_client::Reference;
use reqwest::Response;
use sandplug_sandbox::{Failure, FailureKind, Result};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{
    Layer, Registry,
    archive::Archive,
    layer::{digest_of, is_digest},
};

/// As many as Docker stacks.
const MAX_LAYERS: usize = 128;
const MAX_JSON_BYTES: u64 = 4 << 20;
/// How many indexes may lead to a manifest.
const MAX_INDEXES: usize = 4;
const CONFIG_TYPES: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];

/// What an image holds, with the means to read its layers.
pub struct Image {
    /// The digest of its configuration, which Docker shows as its id.
    pub id: String,
    /// The name that an archive gives it.
    pub name: Option<String>,
    /// Its `ENV`.
    pub env: BTreeMap<String, String>,
    /// Lowest first.
    pub layers: Vec<Layer>,
    source: Source,
}

enum Source {
    Registry(Box<Registry>, Waiter),
    Archive(Archive, String),
}

/// Waits for the network on a thread that may block.
struct Waiter {
    runtime: Handle,
    cancel: CancellationToken,
}

/// An index, or the manifest of one image.
#[derive(Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
struct Config {
    os: String,
    architecture: String,
    #[serde(rename = "config")]
    settings: Option<Settings>,
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<String>>,
}

/// One image in the `manifest.json` of `docker save`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

impl Image {
    /// Asks a registry, through `runtime`. `cancel` also ends the reading of its layers.
    pub fn from_registry(
        reference: &Reference,
        runtime: Handle,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let waiter = Waiter { runtime, cancel };
        let registry = waiter.wait(Registry::connect(reference.clone(), "pull"))?;
        let manifest = waiter.wait(registry.manifest())?;
        Source::Registry(Box::new(registry), waiter).follow(&manifest)
    }

    /// Opens an archive of one image. A compressed one takes up to `max_bytes` in `scratch`.
    pub fn from_archive(path: &Path, scratch: &Path, max_bytes: u64) -> Result<Self> {
        let label = path.display().to_string();
        let archive = Archive::open(path, scratch, max_bytes).map_err(|it| invalid(&label, it))?;
        let (is_oci, is_dockers) = (archive.size("index.json"), archive.size("manifest.json"));
        let source = Source::Archive(archive, label);
        match (is_dockers, is_oci) {
            (Some(_), _) => source.follow_saved(),
            (_, Some(_)) => {
                let index = source.json_blob("index.json")?;
                source.follow(&index)
            }
            _ => Err(source.invalid("it is neither from `docker save` nor an OCI archive")),
        }
    }

    /// The tar archive of a layer. Read it to its end, where its digests are checked.
    pub fn read_layer(&self, layer: &Layer) -> Result<Box<dyn Read + '_>> {
        let opened = match &self.source {
            Source::Registry(registry, waiter) => {
                let response = waiter.wait(registry.open_blob(&layer.location))?;
                layer.decode(Download { response, waiter, piece: Bytes::new() })
            }
            Source::Archive(archive, _) => {
                archive.read(&layer.location).and_then(|it| layer.decode(it))
            }
        };
        opened.map_err(|error| self.invalid(error))
    }

    /// The failure `image.invalid`, for a cause that completes a sentence about it.
    pub fn invalid(&self, cause: impl Display) -> Failure {
        self.source.invalid(cause)
    }
}

impl Source {
    /// Goes from an index, or from a manifest, to the image.
    fn follow(self, manifest: &[u8]) -> Result<Image> {
        let (mut manifest, mut name): (Manifest, _) = (self.parse("manifest", manifest)?, None);
        for _ in 0..MAX_INDEXES {
            let Some(choices) = manifest.manifests else { break };
            let chosen = self.choose(choices)?;
            name = name
                .or(chosen.annotations.and_then(|mut it| it.remove("io.containerd.image.name")));
            manifest = self.parse("manifest", &self.inner_manifest(&chosen.digest)?)?;
        }
        let config = manifest.config.filter(|it| CONFIG_TYPES.contains(&&*it.media_type));
        let config = config.ok_or_else(|| self.invalid("it is not a container image"))?;
        let layers = manifest.layers.unwrap_or_default();
        layers.iter().chain([&config]).try_for_each(|it| self.check_digest(&it.digest))?;
        let layers = layers.into_iter().map(|layer| (layer.digest, layer.size)).collect();
        self.into_image(&config.digest, layers, name)
    }

    fn follow_saved(self) -> Result<Image> {
        let (Self::Archive(archive, _), Ok::<[Saved; 1], _>([saved])) = (
            &self,
            self.parse::<Vec<_>>("manifest", &self.json_blob("manifest.json")?)?.try_into(),
        ) else {
            return Err(
                self.invalid("it must hold exactly one image; save each image to its own archive")
            );
        };
        let sized = |path: String| (archive.size(&path).unwrap_or(0), path);
        let layers = saved.layers.into_iter().map(sized).map(|(size, path)| (path, size)).collect();
        let name = saved.repo_tags.and_then(|tags| tags.into_iter().next());
        self.into_image(&saved.config, layers, name)
    }

    fn choose(&self, mut choices: Vec<Descriptor>) -> Result<Descriptor> {
        let offered: Vec<_> = choices.iter().filter_map(|it| it.platform.as_ref()).collect();
        let refusal = self.wrong_platform(&offered);
        choices.retain(|it| it.platform.as_ref().is_none_or(Platform::is_ours));
        if choices.iter().filter(|it| it.platform.is_none()).count() > 1 {
            return Err(
                self.invalid("it must hold exactly one image; save each image to its own archive")
            );
        }
        choices.into_iter().next().ok_or(refusal)
    }

    fn into_image(
        self,
        config: &str,
        stored: Vec<(String, u64)>,
        name: Option<String>,
    ) -> Result<Image> {
        let text = self.json_blob(config)?;
        let Config { os, architecture, settings, rootfs } = self.parse("configuration", &text)?;
        let platform = Platform { os, architecture };
        if !platform.is_ours() {
            return Err(self.wrong_platform(&[&platform]));
        }
        let diff_ids = rootfs.diff_ids.unwrap_or_default();
        if diff_ids.len() != stored.len() {
            return Err(self.invalid("its manifest and its configuration list different layers"));
        }
        if stored.len() > MAX_LAYERS {
            return Err(self.invalid(format!("it has more than {MAX_LAYERS} layers; squash it")));
        }
        diff_ids.iter().try_for_each(|digest| self.check_digest(digest))?;

        let layer = |((location, bytes), diff_id)| Layer { diff_id, bytes, location };
        let layers = stored.into_iter().zip(diff_ids).map(layer).collect();
        let env = settings.and_then(|it| it.env).unwrap_or_default();
        let env = env.iter().filter_map(|it| it.split_once('=')).map(|(a, b)| (a.into(), b.into()));
        Ok(Image { id: digest_of(&text), name, env: env.collect(), layers, source: self })
    }

    fn inner_manifest(&self, digest: &str) -> Result<Vec<u8>> {
        self.check_digest(digest)?;
        match self {
            Self::Registry(registry, waiter) => waiter.wait(registry.manifest_by_digest(digest)),
            Self::Archive(..) => self.json_blob(digest),
        }
    }

    /// By its digest, which it is held to, or by its path in an archive.
    fn json_blob(&self, name: &str) -> Result<Vec<u8>> {
        let blob = match self {
            Self::Registry(registry, waiter) => waiter.wait(registry.blob(name, MAX_JSON_BYTES))?,
            Self::Archive(archive, _) if archive.size(name) > Some(MAX_JSON_BYTES) => None,
            Self::Archive(archive, _) => {
                let mut blob = Vec::new();
                let read = archive.read(name).and_then(|mut it| it.read_to_end(&mut blob));
                read.map(|_| Some(blob)).map_err(|error| self.invalid(error))?
            }
        };
        let blob =
            blob.ok_or_else(|| self.invalid("its manifest or configuration is larger than 4 MiB"))?;
        if is_digest(name) && digest_of(&blob) != name {
            return Err(self.invalid(format!(
                "its manifest or configuration does not have the digest {name}"
            )));
        }
        Ok(blob)
    }

    fn parse<T: DeserializeOwned>(&self, what: &str, text: &[u8]) -> Result<T> {
        serde_json::from_slice(text)
            .map_err(|it| self.invalid(format!("its {what} is malformed: {it}")))
    }

    /// A digest becomes part of a URL, and so must be nothing else.
    fn check_digest(&self, digest: &str) -> Result<()> {
        is_digest(digest).then_some(()).ok_or_else(|| self.invalid("a digest is not SHA-256"))
    }

    fn wrong_platform(&self, offered: &[&Platform]) -> Failure {
        let offered = offered.iter().map(|it| format!("{}/{}", it.os, it.architecture));
        let (offered, ours) = (offered.collect::<Vec<_>>().join(", "), architecture());
        let message = format!(
            "{}: the image is not available for linux/{ours}, only for: {offered:.300}; use \
             another image",
            self.label()
        );
        Failure::new(FailureKind::NotFound, "image.platform", message)
    }

    fn invalid(&self, cause: impl Display) -> Failure {
        invalid(&self.label(), cause)
    }

    fn label(&self) -> String {
        match self {
            Self::Registry(registry, _) => registry.label(),
            Self::Archive(_, label) => label.clone(),
        }
    }
}

impl Platform {
    fn is_ours(&self) -> bool {
        self.os == "linux" && self.architecture == architecture()
    }
}

fn architecture() -> &'static str {
    match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

fn invalid(label: &str, cause: impl Display) -> Failure {
    let message = format!("cannot use the image {label}: {:.500}", cause.to_string());
    Failure::new(FailureKind::Failed, "image.invalid", message)
}

impl Waiter {
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled =
            || Failure::new(FailureKind::Cancelled, "cancelled", "the pull was cancelled");
        self.runtime.block_on(self.cancel.run_until_cancelled(work)).ok_or_else(cancelled)?
    }
}

struct Download<'a> {
    response: Response,
    waiter: &'a Waiter,
    piece: Bytes,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let broken = |_| io::Error::other("its download was interrupted; try again");
            let next = self.waiter.wait(async { Ok(self.response.chunk().await) });
            let Some(piece) = next.map_err(io::Error::other)?.map_err(broken)? else {
                return Ok(0);
            };
            self.piece = piece;
        }
        (&mut self.piece).reader().read(buffer)
    }
}
