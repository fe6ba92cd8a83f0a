//! Sending each copy's files, unless E2B has them.

use std::{collections::BTreeMap, io};

use flate2::{Compression, write::GzEncoder};
use reqwest::Method;
use sandplug_remote::archive::{self, Archive};
use sandplug_sandbox::{
    Result,
    templates::{Bundle, Content, CopyStep, Item, Recipe, Step},
};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{
    api::Api,
    http::{E2B, malformed},
};

#[derive(Deserialize)]
struct UploadTarget {
    present: bool,
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
}

/// What E2B knows a copy's files by, as its own SDKs work it out. This blocks.
pub fn files_hash(copy: &CopyStep, bundle: &Bundle) -> io::Result<String> {
    let mut digest = Sha256::new_with_prefix(format!("COPY {} {}", copy.source, copy.destination));
    for item in &bundle.items {
        let with_type = |bits: u32| format!("{}{}", name_of(item), bits | item.mode);
        match &item.content {
            Content::Folder => digest.update(with_type(0o040_000)),
            Content::Link(target) => {
                digest.update(format!("{}{}{target}", with_type(0o120_000), target.len()));
            }
            Content::File(part) => {
                digest.update(format!("{}{}", with_type(0o100_000), part.end - part.start));
                bundle.spool.read(part, |content| archive::digest(&mut digest, content))?;
            }
        }
    }
    Ok(hex::encode(digest.finalize()))
}

fn name_of(item: &Item) -> String {
    if item.path.is_empty() { ".".into() } else { item.path.clone() }
}

/// Returns the hash of each, by its step's index.
pub(super) async fn upload_all(
    api: &Api,
    template: &str,
    recipe: &Recipe,
    bundles: BTreeMap<usize, Bundle>,
) -> Result<BTreeMap<usize, String>> {
    let mut hashes = BTreeMap::new();
    for (index, bundle) in bundles {
        let Some(Step::Copy(copy)) = recipe.steps().get(index).cloned() else { continue };
        let (hash, bundle) =
            archive::blocking(move || Ok((files_hash(&copy, &bundle)?, bundle))).await?;
        let place: UploadTarget = api
            .send(api.request(Method::GET, &format!("{template}/files/{hash}")))
            .await?
            .json()?;
        if !place.present {
            upload(api, place, bundle).await?;
        }
        hashes.insert(index, hash);
    }
    Ok(hashes)
}

async fn upload(api: &Api, place: UploadTarget, bundle: Bundle) -> Result<()> {
    let is_safe =
        |url: &String| url.starts_with("https://") || api.config.api_url.scheme() == "http";
    let url =
        place.url.filter(is_safe).ok_or_else(|| malformed("no HTTPS URL for a build's files"))?;
    let (file, length) = archive::blocking(move || {
        let mut archive = Archive::new(GzEncoder::new(archive::scratch()?, Compression::fast()));
        archive.add(&bundle, name_of)?;
        let file = archive.finish()?.finish()?;
        file.metadata().map(|metadata| (file, metadata.len()))
    })
    .await?;
    let headers = place
        .headers
        .into_iter()
        .flatten()
        .filter(|(name, _)| !name.eq_ignore_ascii_case("content-length"));
    let request = headers
        .fold(api.config.http.transfers.put(url), |it, (name, value)| it.header(name, value));
    archive::upload(E2B, request, &file, 0..length).await
}
