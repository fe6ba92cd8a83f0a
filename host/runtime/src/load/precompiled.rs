//! Code that was compiled ahead of time: a line of JSON, and then Wasmtime's output.

use std::env::consts::{ARCH, OS};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use wasmtime::component::Component;

use super::{load_for_first, unusable};
use crate::{Error, Host, Plugin, digest};

pub(crate) const MAGIC: &[u8] = br#"{"sandplug-precompiled":"#;
const VERSION: u32 = 1;
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "sandplug-precompiled")]
    version: u32,
    release: String,
    target: String,
    /// The component's, which is what policies pin.
    digest: String,
    /// The code's. It shows damage, and not forgery.
    checksum: String,
}

#[cfg(feature = "compiler")]
pub(crate) fn pack(digest: String, target: Option<String>, code: &[u8]) -> Vec<u8> {
    let target = target.unwrap_or_else(|| format!("its own {ARCH} {OS} machine"));
    let checksum = digest::of(code);
    let header = Header { version: VERSION, release: RELEASE.into(), target, digest, checksum };
    [&serde_json::to_vec(&header).unwrap_or_default(), &b"\n"[..], code].concat()
}

#[expect(unsafe_code, reason = "loading compiled code trusts it")]
impl Host {
    /// Loads what `sandplug compile` made. Its component's digest is its instances' default name.
    ///
    /// Code that is damaged, or for another release or target, is refused.
    ///
    /// # Safety
    ///
    /// This is native code, which nothing can check. It must be the output of `sandplug compile`
    /// or `Host::precompile`, from someone whom you would trust with this whole process.
    pub unsafe fn load_precompiled(
        &self,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> impl Future<Output = Result<Plugin, Error>> + Send {
        Plugin::load(self.clone(), "the precompiled code".into(), None, move |host, label| {
            let (header, code) = unpack(bytes.as_ref()).map_err(|why| unusable(label, why))?;
            // SAFETY: the caller vouches for it.
            let load = |engine: &_| unsafe { Component::deserialize(engine, code) };
            let component = load_for_first(&host.0.engines, load);
            let component = component.map_err(|error| {
                let (target, cause) = (&header.target, error.root_cause());
                let fix = format!("compile it again with a `--target` for {ARCH} {OS}");
                unusable(label, format!("it was compiled for {target:.64} ({cause}); {fix}"))
            })?;
            Ok((component, header.digest))
        })
    }
}

fn unpack(bytes: &[u8]) -> Result<(Header, &[u8]), String> {
    const DAMAGED: &str = "it is truncated or damaged; copy it again";
    if !bytes.starts_with(MAGIC) {
        return Err("it is not the output of `sandplug compile`".into());
    }
    let (line, code) = bytes.split_once_str("\n").ok_or(DAMAGED)?;
    let header: Header = serde_json::from_slice(line).map_err(|_| DAMAGED)?;
    if header.version != VERSION || header.release != RELEASE {
        let release = &header.release;
        return Err(format!("it is from Sandplug {release:.32}; compile it again with {RELEASE}"));
    }
    (digest::of(code) == header.checksum).then_some((header, code)).ok_or(DAMAGED.into())
}
