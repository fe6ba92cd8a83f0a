//! Sending a build's files, unless Daytona has them.

use std::time::Duration;
use std::{collections::BTreeMap, io::Seek};

use reqwest::Method;
use sandplug_remote::archive::{self, Archive};
use sandplug_sandbox::{Result, templates::Bundle};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    account::member,
    api::Api,
    http::{DAYTONA, trusted_url},
};

#[derive(Deserialize)]
struct Upload {
    id: String,
    region_id: String,
    state: String,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    bytes: u64,
    url: String,
}

/// Returns the members by which an image's request names it.
pub(super) async fn upload(
    api: &Api,
    dockerfile: String,
    bundles: BTreeMap<usize, Bundle>,
) -> Result<Value> {
    let (file, length, sha256) = archive::blocking(move || {
        let mut archive = Archive::new(archive::scratch()?);
        archive.add_text("Dockerfile", &dockerfile)?;
        for (index, bundle) in &bundles {
            archive.add(bundle, |item| format!("{index}/{}", item.landing))?;
        }
        let (mut file, mut digest) = (archive.finish()?, Sha256::new());
        file.rewind()?;
        archive::digest(&mut digest, &mut file)?;
        file.stream_position().map(|length| (file, length, hex::encode(digest.finalize())))
    })
    .await?;

    let body = json!({ "dockerfile": "Dockerfile", "bytes": length, "sha256": sha256 });
    let Upload { id, region_id, state, parts } =
        api.call(api.request(Method::POST, "/build-contexts").json(&body)).await?;
    if state != "ready" {
        if parts.iter().try_fold(0, |sum: u64, part| sum.checked_add(part.bytes)) != Some(length) {
            return Err(DAYTONA.malformed(
                "upload parts whose sizes do not add up to the size of the build context",
            ));
        }
        let mut start = 0;
        for Part { bytes, url } in parts {
            let request = api.config.http.transfers.put(signed_url(api, &url)?);
            archive::upload(DAYTONA, request, &file, start..start + bytes).await?;
            start += bytes;
        }
        let complete = api.request(Method::POST, &(member("/build-contexts", &id)? + "/complete"));
        // Daytona first reads back all that was uploaded.
        let slow_api = api.with_timeout(api.timeout.max(Duration::from_mins(10)));
        let IgnoredAny = slow_api.call(complete.json(&json!({ "region_id": region_id }))).await?;
    }
    Ok(json!({ "context_upload_id": id, "region_id": region_id }))
}

fn signed_url(api: &Api, url: &str) -> Result<reqwest::Url> {
    let (place, query) =
        url.split_once('?').map_or((url, None), |(place, query)| (place, Some(query)));
    let mut url = trusted_url(place, &api.config.api_url)?;
    url.set_query(query);
    Ok(url)
}
