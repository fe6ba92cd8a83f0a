//! Plugins in OCI registries, in the standard Wasm layout.

use std::{net::IpAddr, time::Duration};

use docker_credential::{CredentialRetrievalError as Unreadable, DockerCredential};
use futures::TryStreamExt;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::{OciDistributionError, OciErrorCode},
    secrets::RegistryAuth,
};
use oci_wasm::{WASM_LAYER_MEDIA_TYPE, WASM_MANIFEST_CONFIG_MEDIA_TYPE, WasmClient, WasmConfig};
use sandplug_sandbox::{Failure, FailureKind};

use super::{
    blocking,
    compiling::{CheckedWasm, check_header},
    unusable,
};
use crate::{Error, Host, digest, policy::Size};

const REGISTRY_TIMEOUT: Duration = Duration::from_mins(1);

impl Host {
    /// Publishes a plugin as `oci://REGISTRY/NAME:TAG`, once it has seen that it loads.
    ///
    /// Returns its digest, to pin. The login is the one that `docker login` has stored.
    pub async fn push(&self, wasm: Vec<u8>, reference: &str) -> Result<String, Error> {
        let image = parse(reference)?;
        if image.digest().is_some() {
            return Err(Error::Setting("push to a tag, and not to a digest".into()));
        }
        let digest = self.load_bytes(wasm.clone()).await?.digest().into();
        let (config, layer) = WasmConfig::from_raw_component(wasm, None)
            .map_err(|error| unusable("the component", error.to_string()))?;
        let Registry { client, login, image } = &Registry::connect(image).await?;
        match WasmClient::new(client.clone()).push(image, login, layer, config, None).await {
            Ok(_) => Ok(digest),
            Err(error) => Err(failure(image, login, error.as_ref())),
        }
    }
}

pub(crate) async fn pull(
    host: &Host,
    reference: &str,
    pinned: Option<String>,
) -> Result<CheckedWasm, Error> {
    let image = parse(reference)?;
    let name = Some(format!("{}/{}", image.registry(), image.repository()));
    let obtained = |wasm: Vec<u8>, digest| {
        check_header(reference, &wasm, host.0.max_plugin_size)?;
        Ok(CheckedWasm { wasm, digest, name })
    };
    // A reference with a digest is a pin too, which only the manifest can be held to.
    if let (Some(pinned), None) = (&pinned, image.digest())
        && let Some(wasm) = cached(host, pinned.clone()).await?
    {
        return obtained(wasm, pinned.clone());
    }

    let registry = Registry::connect(image).await?;
    let wanted = registry.digest(reference).await?;
    digest::check(reference, &wanted, pinned.as_deref())?;
    if let Some(wasm) = cached(host, wanted.clone()).await? {
        return obtained(wasm, wanted);
    }
    let wasm = registry.download(reference, &wanted, host.0.max_plugin_size).await?;
    let host = host.clone();
    let kept = blocking(move || {
        host.0.cache.keep_pulled(&wanted, &wasm);
        Ok((wasm, wanted))
    });
    kept.await.and_then(|(wasm, digest)| obtained(wasm, digest))
}

async fn cached(host: &Host, digest: String) -> Result<Option<Vec<u8>>, Error> {
    let host = host.clone();
    blocking(move || Ok(host.0.cache.pulled(&digest))).await
}

/// The registry is never implied, so that a slip can't reach Docker Hub.
fn parse(reference: &str) -> Result<Reference, Error> {
    let image = reference.strip_prefix("oci://").and_then(|text| {
        let image: Reference = text.parse().ok()?;
        (text.split_once('/')?.0 == image.registry()).then_some(image)
    });
    let message = "write a reference as `oci://REGISTRY/NAME:TAG`, in lower case and with no login";
    image.ok_or_else(|| Error::Setting(message.into()))
}

struct Registry {
    client: Client,
    login: RegistryAuth,
    image: Reference,
}

impl Registry {
    async fn connect(image: Reference) -> Result<Self, Error> {
        let server = image.resolve_registry().to_owned();
        let machine = server.split(':').next().unwrap_or_default();
        let is_here =
            machine == "localhost" || machine.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        let client = Client::try_from(ClientConfig {
            protocol: if is_here { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(REGISTRY_TIMEOUT),
            read_timeout: Some(REGISTRY_TIMEOUT),
            ..ClientConfig::default()
        });
        let login = blocking(move || stored_login(&server)).await?;
        Ok(Self { client: client.map_err(|it| failure(&image, &login, &it))?, login, image })
    }

    /// That of the component which the manifest names.
    async fn digest(&self, label: &str) -> Result<String, Error> {
        let Self { client, login, image } = self;
        let manifest =
            tokio::time::timeout(REGISTRY_TIMEOUT, client.pull_image_manifest(image, login));
        let manifest = manifest.await.map_err(|error| failure(image, login, &error))?;
        let (manifest, _) = manifest.map_err(|error| failure(image, login, &error))?;
        let is_wasm = manifest.config.media_type == WASM_MANIFEST_CONFIG_MEDIA_TYPE;
        match manifest.layers.as_slice() {
            [layer] if is_wasm && layer.media_type == WASM_LAYER_MEDIA_TYPE => {
                digest::parse(&layer.digest)
                    .map_err(|_| unusable(label, "its digest is not SHA-256"))
            }
            _ => Err(unusable(
                label,
                "it is some other kind of image; push one with `sandplug push`",
            )),
        }
    }

    async fn download(&self, label: &str, digest: &str, max_size: u64) -> Result<Vec<u8>, Error> {
        let Self { client, login, image } = self;
        // By its digest alone: the manifest could name any URL to fetch it from.
        let pieces = client.pull_blob_stream(image, digest).await;
        let (mut pieces, mut wasm) = (pieces.map_err(|it| failure(image, login, &it))?, Vec::new());
        while let Some(piece) = pieces.try_next().await.map_err(|it| failure(image, login, &it))? {
            wasm.extend_from_slice(&piece);
            if wasm.len() as u64 > max_size {
                let reason = format!("it is larger than {}, this host's limit", Size(max_size));
                return Err(unusable(label, reason));
            }
        }
        digest::check(label, &digest::of(&wasm), Some(digest)).and(Ok(wasm))
    }
}

fn stored_login(server: &str) -> Result<RegistryAuth, Error> {
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(_)) | Err(Unreadable::CredentialDecodingError) => {
            Err(Error::Setting(format!(
                "the login for {server} is not a user and a password; run `docker login` again"
            )))
        }
        // A helper fails in the same way when it has none.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

fn failure(
    image: &Reference,
    login: &RegistryAuth,
    error: &(dyn std::error::Error + 'static),
) -> Error {
    use OciDistributionError::{
        AuthenticationFailure, RegistryError, ServerError, UnauthorizedError,
    };

    let is_unknown =
        |code: &_| matches!(code, OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown);
    let (kind, code, cause) = match error.downcast_ref() {
        Some(
            UnauthorizedError { .. }
            | AuthenticationFailure(_)
            | ServerError { code: 401 | 403, .. },
        ) => {
            let fix = format!("it is not let in; run `docker login {}`", image.registry());
            (FailureKind::Unauthenticated, "registry.unauthenticated", fix)
        }
        Some(RegistryError { envelope, .. })
            if envelope.errors.iter().any(|it| is_unknown(&it.code)) =>
        {
            (
                FailureKind::NotFound,
                "registry.not-found",
                "the registry has no such name or tag".into(),
            )
        }
        _ => {
            let root = std::iter::successors(Some(error), |error| error.source()).last();
            (FailureKind::Unavailable, "registry.failed", root.unwrap_or(error).to_string())
        }
    };
    let failure = Failure::new(kind, code, format!("oci://{image}: {cause:.500}"));
    Error::Registry(match login {
        RegistryAuth::Basic(_, password) => failure.without(password),
        _ => failure,
    })
}
