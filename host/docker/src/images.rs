//! The engine's images: finding, pulling and flattening them.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    time::Duration,
};

use bollard::{
    auth::DockerCredentials,
    body_try_stream,
    errors::Error,
    models::{ContainerCreateBody, ImageInspect},
    query_parameters::{CreateContainerOptions, CreateImageOptions, InspectImageOptions},
};
use futures::TryStreamExt;
use sandplug_oci::{Reference, parse_docker_reference, parse_reference, stored_login};
use sandplug_sandbox::{Failure, FailureKind, Result, templates::Log};
use serde::{Deserialize, Serialize};

use crate::{
    container,
    engine::{Client, engine_message, unless_missing},
    settings::{HOME_LABEL, Settings},
    store::Store,
};

/// How long the engine may take to copy a container's files.
pub(crate) const COPY_TIME: Duration = Duration::from_hours(1);
const FLAT_REPOSITORY: &str = "localhost/sandplug-flat";

/// What a container starts from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Image {
    /// The engine's.
    pub(crate) id: String,
    /// From the `ENV` of the image that it began as.
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) layers: usize,
    /// Whether it is a snapshot of ours, and so has `user` already.
    pub(crate) has_user: bool,
}

/// The image for `base` or for `oci://…`. It is pulled only if the engine lacks it.
pub(crate) async fn obtain(settings: &Settings, template: &str, log: Log<'_>) -> Result<Image> {
    let (name, reference) = match template {
        "base" => (settings.image.clone(), parse_docker_reference(&settings.image)?),
        _ => parse_reference(template).map(|reference| (reference.whole(), reference))?,
    };
    let client = settings.engine.client().await?;
    let mut found = inspect(client, &name).await?;
    if found.is_none() {
        pull(client, &reference, log).await?;
        found = inspect(client, &reference.whole()).await?;
    }
    let found = found.ok_or_else(removed)?;

    let (system, architecture) =
        (found.os.unwrap_or_default(), found.architecture.unwrap_or_default());
    if (&*system, &*architecture) != ("linux", client.architecture) {
        return Err(other_platform(
            client,
            &name,
            &format!("is for {system:.16}/{architecture:.16}"),
        ));
    }
    let config = found.config.unwrap_or_default();
    let pairs = config.env.iter().flatten().filter_map(|pair| pair.split_once('='));
    let mut image = Image {
        id: found.id.unwrap_or_default(),
        env: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
        layers: found.root_fs.and_then(|it| it.layers).map_or(0, |layers| layers.len()),
        has_user: false,
    };
    if config.volumes.is_some_and(|paths| !paths.is_empty()) {
        (image.id, image.layers) = (without_volumes(settings, &image.id, log).await?, 1);
    }
    Ok(image)
}

pub(crate) async fn inspect(client: &Client, name: &str) -> Result<Option<ImageInspect>> {
    unless_missing(client.api.inspect_image(name, None::<InspectImageOptions>).await)
        .map_err(client.cannot("describe an image"))
}

pub(crate) async fn exists(client: &Client, name: &str) -> Result<bool> {
    Ok(inspect(client, name).await?.is_some())
}

pub(crate) fn removed() -> Failure {
    let message = "the container engine no longer has the image of this template or snapshot; \
        build the template or take the snapshot again";
    Failure::new(FailureKind::NotFound, "template.not-found", message)
}

fn other_platform(client: &Client, name: &str, fact: &str) -> Failure {
    let ours = format!("linux/{}", client.architecture);
    let fix = format!("use an image for {ours}, for example from `docker pull --platform {ours}`");
    let message = format!("the image {name:.200} {fact}; {fix}");
    Failure::new(FailureKind::Unsupported, "image.platform", message)
}

async fn pull(client: &Client, reference: &Reference, log: Log<'_>) -> Result<()> {
    let name = reference.whole();
    log(&format!("{name}: pulling\n"));
    let credentials = stored_login(reference).await?.map(|(user, password)| DockerCredentials {
        username: Some(user),
        password: Some(password),
        serveraddress: Some(reference.registry().into()),
        ..Default::default()
    });
    let options = CreateImageOptions { from_image: Some(name.clone()), ..Default::default() };
    let api = client.api.clone().with_timeout(COPY_TIME);
    let mut shown = HashMap::new();
    let pulled = api.create_image(Some(options), None, credentials).try_for_each(|report| {
        // A line for each stage of a layer, and for each quarter of a long one.
        let part = report.progress_detail.and_then(|it| it.current?.checked_div(it.total? / 4));
        let part = part.filter(|quarters| (1..4).contains(quarters));
        let status = report.status.unwrap_or_default();
        let stage = part.map_or_else(|| status.clone(), |it| format!("{status} {}%", it * 25));
        let layer = format!("{:.64}", report.id.unwrap_or_else(|| name.clone()));
        if shown.len() < 1000 && shown.insert(layer.clone(), stage.clone()).as_ref() != Some(&stage)
        {
            log(&format!("{layer}: {stage:.200}\n"));
        }
        async { Ok(()) }
    });
    pulled.await.map_err(|error| pull_failure(client, &name, error))
}

/// Engines pass a registry's refusal on only as text.
fn pull_failure(client: &Client, name: &str, error: Error) -> Failure {
    let Some(said) = engine_message(&error) else { return client.cannot("pull an image")(error) };
    let says = |phrases: &[&str]| phrases.iter().any(|it| said.to_lowercase().contains(it));
    let (kind, code, fix) = if says(&["no matching manifest", "no image found in"]) {
        return other_platform(client, name, "has no variant for this engine");
    } else if says(&[
        "not found",
        "manifest unknown",
        "does not exist",
        "statuscode: 404",
        "http 404",
    ]) {
        (FailureKind::NotFound, "template.not-found", "check its name, or run `docker login`")
    } else if says(&["unauthorized", "denied", "authentication", "no basic auth"]) {
        (FailureKind::Unauthenticated, "registry.login", "run `docker login` for its registry")
    } else {
        (FailureKind::Unavailable, "docker.pull", "check that the engine can reach its registry")
    };
    Failure::new(kind, code, format!("cannot pull {name:.200}: {said}; {fix}"))
}

/// A copy of an image that has `VOLUME` lines. Snapshots would lack all that is in those folders.
async fn without_volumes(settings: &Settings, id: &str, log: Log<'_>) -> Result<String> {
    let client = settings.engine.client().await?;
    let tag = format!("{:.32}", id.trim_start_matches("sha256:"));
    let _turn = Store::<()>::new(&settings.home, "images").take_turn(&tag).await?;
    let copy = format!("{FLAT_REPOSITORY}:{tag}");
    if !exists(client, &copy).await? {
        log("copying the image without its volumes\n");
        let home = settings.labels().remove(HOME_LABEL).unwrap_or_default();
        let name = container::name(&format!("flat-{home}-{tag}"));
        // One that an interrupted copy has left.
        container::remove(client, &name).await?;
        let body = ContainerCreateBody {
            image: Some(id.into()),
            entrypoint: Some(vec!["/never-started".into()]),
            labels: Some(settings.labels()),
            network_disabled: Some(true),
            ..Default::default()
        };
        let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        let created = client.api.create_container(Some(options), body).await;
        created.map_err(client.cannot("create a container"))?;
        let copied = flatten(settings, &name, FLAT_REPOSITORY, &tag).await;
        container::remove(client, &name).await.and(copied)?;
    }
    inspect(client, &copy).await?.and_then(|image| image.id).ok_or_else(removed)
}

/// Makes an image of one layer, with a container's files and none of its image's settings.
pub(crate) async fn flatten(
    settings: &Settings,
    container: &str,
    repository: &str,
    tag: &str,
) -> Result<()> {
    let client = settings.engine.client().await?;
    let api = client.api.clone().with_timeout(COPY_TIME);
    let files = api.export_container(container).map_err(io::Error::other);
    let labels = settings.labels().into_iter().map(|(name, value)| format!("LABEL {name}={value}"));
    let options = CreateImageOptions {
        from_src: Some("-".into()),
        repo: Some(format!("{repository}:{tag}")),
        changes: labels.collect(),
        ..Default::default()
    };
    let importing = api.create_image(Some(options), Some(body_try_stream(files)), None);
    importing.try_for_each(|_| async { Ok(()) }).await.map_err(client.cannot("copy a container"))
}
