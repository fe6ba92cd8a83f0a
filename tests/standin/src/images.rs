//! Container images that tests make, and a registry on loopback that serves them.

#![allow(
    clippy::indexing_slicing,
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "only tests call this"
)]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    process::Command,
    sync::{Arc, Mutex},
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use crate::web::{Reply, Web};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// A tar archive of changes. Its paths are written as they are given, even those with `..`.
#[derive(Clone, Default)]
#[must_use]
pub struct Layer(Vec<u8>);

impl Layer {
    /// These programs of this machine, in `/bin`, with the libraries that they need.
    pub fn of_programs(names: &str) -> Self {
        let script =
            r#"for name; do p=$(PATH=/usr/bin:/bin which "$name"); echo "$p"; ldd "$p"; done"#;
        let listed = Command::new("sh").args(["-c", script, "sh"]).args(names.split(' ')).output();
        let listed = String::from_utf8(listed.unwrap().stdout).unwrap();
        let paths: BTreeSet<_> =
            listed.split_whitespace().filter(|it| it.starts_with('/')).collect();
        paths.into_iter().fold(Self::default(), |layer, path| {
            let inside =
                path.strip_prefix("/usr/bin").map_or(path.into(), |it| format!("/bin{it}"));
            layer.file(inside.trim_start_matches('/'), 0o755, 0, fs::read(path).unwrap())
        })
    }

    /// Adds a file. `owner` is its uid and its gid.
    pub fn file(self, path: &str, mode: u32, owner: u64, content: impl AsRef<[u8]>) -> Self {
        self.add(EntryType::Regular, (path, ""), (mode, owner), content.as_ref())
    }

    /// Adds an empty file of root's, as a whiteout is.
    pub fn empty(self, path: &str) -> Self {
        self.file(path, 0o644, 0, "")
    }

    /// Adds a folder.
    pub fn folder(self, path: &str, mode: u32, owner: u64) -> Self {
        self.add(EntryType::Directory, (path, ""), (mode, owner), &[])
    }

    /// Adds a symbolic link.
    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.add(EntryType::Symlink, (path, target), (0o777, 0), &[])
    }

    /// Adds another name for a file.
    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.add(EntryType::Link, (path, target), (0o644, 0), &[])
    }

    /// Adds the character device 1:3.
    pub fn device(self, path: &str) -> Self {
        self.add(EntryType::Char, (path, ""), (0o666, 0), &[])
    }

    fn add(
        mut self,
        kind: EntryType,
        names: (&str, &str),
        (mode, owner): (u32, u64),
        content: &[u8],
    ) -> Self {
        let mut header = Header::new_gnu();
        header.as_old_mut().name.as_mut_slice().write_all(names.0.as_bytes()).unwrap();
        header.set_link_name_literal(names.1).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(owner);
        header.set_gid(owner);
        header.set_mtime(1_000_000_000);
        header.set_size(content.len() as u64);
        header.set_device_major(1).and_then(|()| header.set_device_minor(3)).unwrap();
        header.set_cksum();
        self.0.extend(header.as_bytes().iter().chain(content));
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    /// An archive that some other program has made.
    pub fn from_tar(tar: Vec<u8>) -> Self {
        Self(tar)
    }

    fn tar(&self) -> Vec<u8> {
        [&self.0, &[0; 1024][..]].concat()
    }
}

/// How the layers of an image are stored.
#[derive(Clone, Copy, Default)]
pub enum Packing {
    /// As they are.
    #[default]
    Plain,
    /// With gzip, under Docker's media types.
    Gzip,
    /// With zstd.
    Zstd,
}

/// An image for Linux.
#[derive(Clone, Default)]
pub struct Image {
    /// Lowest first.
    pub layers: Vec<Layer>,
    /// Each like `NAME=value`.
    pub env: Vec<String>,
    /// Default: this machine's.
    pub architecture: Option<&'static str>,
    /// How its layers are stored.
    pub packing: Packing,
}

type Blobs = BTreeMap<String, Vec<u8>>;

impl Image {
    /// With the default settings.
    pub fn of(layers: impl IntoIterator<Item = Layer>) -> Self {
        Self { layers: layers.into_iter().collect(), ..Self::default() }
    }

    /// An OCI layout in a tar archive, in which it has the tag `latest`.
    pub fn oci_archive(&self) -> Vec<u8> {
        let (mut manifest, blobs) = self.manifest();
        manifest["annotations"] = json!({ "org.opencontainers.image.ref.name": "latest" });
        let index = json!({ "schemaVersion": 2, "manifests": [manifest] }).to_string();
        let blobs =
            blobs.into_iter().map(|(name, it)| (name.replace("sha256:", "blobs/sha256/"), it));
        let layout = br#"{"imageLayoutVersion":"1.0.0"}"#.to_vec();
        archive(blobs.chain([("index.json".into(), index.into()), ("oci-layout".into(), layout)]))
    }

    /// As `docker save` writes it.
    pub fn docker_archive(&self, name: &str) -> Vec<u8> {
        let paths: Vec<_> = (0..self.layers.len()).map(|at| format!("{at}/layer.tar")).collect();
        let manifest = json!([{ "Config": "c.json", "RepoTags": [name], "Layers": paths }]);
        let described = [("c.json", self.config()), ("manifest.json", manifest)];
        let described = described.map(|(path, json)| (path.into(), json.to_string().into()));
        archive(paths.into_iter().zip(self.layers.iter().map(Layer::tar)).chain(described))
    }

    fn architecture(&self) -> &'static str {
        self.architecture.unwrap_or(if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" })
    }

    fn config(&self) -> Value {
        let diff_ids: Vec<_> = self.layers.iter().map(|layer| digest(&layer.tar())).collect();
        json!({
            "os": "linux",
            "architecture": self.architecture(),
            "config": { "Env": self.env },
            "rootfs": { "type": "layers", "diff_ids": diff_ids },
        })
    }

    /// The descriptor of its manifest, and all of its blobs.
    fn manifest(&self) -> (Value, Blobs) {
        let mut blobs = Blobs::new();
        let mut store = |kind: &str, blob: Vec<u8>| {
            let kind = format!("application/vnd.{kind}");
            let descriptor =
                json!({ "mediaType": kind, "digest": digest(&blob), "size": blob.len() });
            blobs.insert(digest(&blob), blob);
            descriptor
        };
        let pack = |layer: &Layer| match self.packing {
            Packing::Plain => store("oci.image.layer.v1.tar", layer.tar()),
            Packing::Gzip => store("docker.image.rootfs.diff.tar.gzip", gzip(&layer.tar())),
            Packing::Zstd => {
                store("oci.image.layer.v1.tar+zstd", zstd::encode_all(&*layer.tar(), 1).unwrap())
            }
        };
        let layers: Vec<_> = self.layers.iter().map(pack).collect();
        let (config_type, manifest_type) = match self.packing {
            Packing::Gzip => {
                ("docker.container.image.v1+json", "docker.distribution.manifest.v2+json")
            }
            _ => ("oci.image.config.v1+json", "oci.image.manifest.v1+json"),
        };
        let config = store(config_type, self.config().to_string().into());
        let kind = format!("application/vnd.{manifest_type}");
        let manifest =
            json!({ "schemaVersion": 2, "mediaType": kind, "config": config, "layers": layers });
        let mut descriptor = store(manifest_type, manifest.to_string().into());
        descriptor["platform"] = json!({ "os": "linux", "architecture": self.architecture() });
        (descriptor, blobs)
    }
}

/// Compresses quickly.
pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn archive(files: impl Iterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, path, &*content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// A registry that needs no login. It stops when this is dropped.
pub struct Registry {
    /// Its server, with every request so far.
    pub web: Web,
    replies: Arc<Mutex<BTreeMap<String, Reply>>>,
}

impl Registry {
    /// Starts it, empty.
    pub fn start() -> Self {
        let replies = Arc::<Mutex<BTreeMap<String, Reply>>>::default();
        let served = Arc::clone(&replies);
        let web = Web::start(move |visit| match visit.target.rsplit('/').next() {
            Some("") | None => Reply::new(200, "{}"),
            Some(name) => served.lock().unwrap().get(name).cloned().unwrap_or(Reply::new(404, "")),
        });
        Self { web: web.unwrap(), replies }
    }

    /// The template for a tag.
    pub fn name(&self, tag: &str) -> String {
        format!("oci://{}/team/app:{tag}", self.web.address())
    }

    /// Gives the tag an index of these images, and returns its template.
    pub fn push(&self, tag: &str, images: &[&Image]) -> String {
        let (manifests, blobs): (Vec<_>, Vec<_>) = images.iter().map(|it| it.manifest()).unzip();
        let index = json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": manifests });
        let index = index.to_string().into_bytes();
        let blobs = blobs.into_iter().flatten();
        let blobs = blobs.chain([(digest(&index), index.clone()), (tag.into(), index)]);
        // An engine goes by the type in the header, which a manifest also has within it.
        let reply = |blob: Vec<u8>| {
            let json = serde_json::from_slice::<Value>(&blob).unwrap_or_default();
            let kind = json["mediaType"].as_str().unwrap_or("application/octet-stream");
            let length = blob.len().to_string();
            Reply::new(200, blob).header("content-type", kind).header("content-length", &length)
        };
        self.replies.lock().unwrap().extend(blobs.map(|(name, blob)| (name, reply(blob))));
        self.name(tag)
    }

    /// Changes how it answers for a [plain](Packing::Plain) layer, given its archive.
    pub fn spoil(&self, layer: &Layer, answer: impl FnOnce(Vec<u8>) -> Reply) {
        self.replies.lock().unwrap().insert(digest(&layer.tar()), answer(layer.tar()));
    }

    /// How often a [plain](Packing::Plain) layer has been asked for.
    pub fn downloads(&self, layer: &Layer) -> usize {
        let name = digest(&layer.tar());
        self.web.visits().iter().filter(|visit| visit.target.ends_with(&name)).count()
    }
}
