//! Requests to an OCI registry, with a bound on the size of every answer.
//!
//! `oci-client` reads manifests, tokens and errors to their end, so only its types are used.

use std::{net::IpAddr, time::Duration};

use bytes::Bytes;
use docker_credential::{CredentialRetrievalError as Unreadable, DockerCredential};
use http_auth::ChallengeParser;
use oci_client::Reference;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, header};
use sandplug_sandbox::{Failure, FailureKind, Result};
use serde::Deserialize;

use crate::layer::digest_of;

/// The media type of an OCI image's manifest.
pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const ACCEPTED: [&str; 4] = [
    MANIFEST_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];
const TIMEOUT: Duration = Duration::from_mins(1);
/// What the distribution spec asks a registry to accept.
const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_TOKEN_BYTES: u64 = 1 << 20;

/// One repository, with the right to use it.
pub struct Registry {
    client: Client,
    image: Reference,
    /// Ends in `/v2/`.
    api: Url,
    login: Option<(String, String)>,
    token: Option<String>,
    wants_login: bool,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Registry {
    /// Logs in for `actions`, such as `pull`, in the way that the registry asks for.
    pub async fn connect(image: Reference, actions: &str) -> Result<Self> {
        let server = image.resolve_registry().to_owned();
        let machine = server.split(':').next().unwrap_or_default();
        let is_here =
            machine == "localhost" || machine.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        let api = Url::parse(&format!("{}://{server}/v2/", if is_here { "http" } else { "https" }));
        let api = api.map_err(|error| {
            unusable(format!("`{server}` is not a valid registry address: {error}"))
        })?;
        let client = Client::builder().connect_timeout(TIMEOUT).read_timeout(TIMEOUT);
        let client = client.user_agent(concat!("sandplug/", env!("CARGO_PKG_VERSION"))).build();
        let client = client.map_err(|error| unusable(format!("cannot use TLS: {error}")))?;
        let login = stored_login(&image).await?;
        let mut registry = Self { client, image, api, login, token: None, wants_login: false };
        registry.log_in(actions).await.map(|()| registry)
    }

    async fn log_in(&mut self, actions: &str) -> Result<()> {
        let answer = self.client.get(self.api.clone()).timeout(TIMEOUT).send().await;
        let answer = answer.map_err(|error| self.broken(&error))?;
        let header = answer.headers().get(header::WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
        let mut challenges = ChallengeParser::new(header.unwrap_or_default()).map_while(Result::ok);
        let Some(bearer) = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            self.wants_login = true;
            return Ok(());
        };
        let parameter = |wanted: &str| {
            let found = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let scope = format!("repository:{}:{actions}", self.image.repository());
        let query = [("scope", Some(scope)), ("service", parameter("service"))];
        let request = self.client.get(parameter("realm").unwrap_or_default()).query(&query);
        let answer = self.send(self.with_login(request).timeout(TIMEOUT)).await?;
        let body = self.read(answer, "the registry's token", MAX_TOKEN_BYTES).await?;
        let token =
            serde_json::from_slice(&body).ok().and_then(|it: Token| it.token.or(it.access_token));
        self.token = Some(token.ok_or_else(|| self.failed("the registry's token is malformed"))?);
        Ok(())
    }

    /// It is held to the reference's digest, if that has one.
    pub async fn manifest(&self) -> Result<Vec<u8>> {
        self.read_manifest(self.manifest_url()?, self.image.digest()).await
    }

    pub(crate) async fn manifest_by_digest(&self, digest: &str) -> Result<Vec<u8>> {
        self.read_manifest(self.url(&format!("manifests/{digest}"))?, Some(digest)).await
    }

    async fn read_manifest(&self, url: Url, digest: Option<&str>) -> Result<Vec<u8>> {
        let request = self.request(Method::GET, url).timeout(TIMEOUT);
        let answer = self.send(request.header(header::ACCEPT, ACCEPTED.join(", "))).await?;
        let manifest = self.read(answer, "its manifest", MAX_MANIFEST_BYTES).await?;
        if digest.is_some_and(|pinned| pinned != digest_of(&manifest)) {
            return Err(self.failed("its manifest does not match the requested digest"));
        }
        Ok(manifest)
    }

    /// By its digest alone: a manifest could name any URL to fetch it from. None if it is larger.
    pub async fn blob(&self, digest: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        self.read_up_to(self.open_blob(digest).await?, max_bytes).await
    }

    pub(crate) async fn open_blob(&self, digest: &str) -> Result<Response> {
        let url = self.url(&format!("blobs/{digest}"))?;
        match self.send(self.request(Method::GET, url.clone())).await {
            // A token lasts minutes, and an image can take longer.
            Err(failure)
                if failure.kind() == FailureKind::Unauthenticated && self.token.is_some() =>
            {
                let renewed = Box::pin(Self::connect(self.image.clone(), "pull")).await?;
                renewed.send(renewed.request(Method::GET, url)).await
            }
            answer => answer,
        }
    }

    /// Uploads a layer or a configuration.
    pub async fn push_blob(&self, content: Bytes) -> Result<()> {
        let start = self.request(Method::POST, self.url("blobs/uploads/")?);
        let started = self.send(start.header(header::CONTENT_LENGTH, 0)).await?;
        let location = started.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        let url = location.and_then(|location| self.api.join(location).ok());
        let mut url = url.ok_or_else(|| self.failed("the registry gave no upload URL"))?;
        url.query_pairs_mut().append_pair("digest", &digest_of(&content));
        let request = self.request(Method::PUT, url).body(content);
        self.send(request.header(header::CONTENT_TYPE, "application/octet-stream")).await.map(drop)
    }

    /// Gives the reference's tag this manifest.
    pub async fn push_manifest(&self, manifest: Vec<u8>) -> Result<()> {
        let request = self.request(Method::PUT, self.manifest_url()?).body(manifest);
        self.send(request.header(header::CONTENT_TYPE, MANIFEST_TYPE)).await.map(drop)
    }

    fn manifest_url(&self) -> Result<Url> {
        let name = self.image.digest().or(self.image.tag()).unwrap_or("latest");
        self.url(&format!("manifests/{name}"))
    }

    fn url(&self, rest: &str) -> Result<Url> {
        let url = self.api.join(&format!("./{}/{rest}", self.image.repository()));
        url.map_err(|error| self.broken(&error))
    }

    /// No other server is given the login or the token.
    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let is_ours = url.origin() == self.api.origin();
        let request = self.client.request(method, url);
        match &self.token {
            Some(token) if is_ours => request.bearer_auth(token),
            None if is_ours && self.wants_login => self.with_login(request),
            _ => request,
        }
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.login {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }

    /// The body of a refusal is never read: it has no bound, and could quote the login.
    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let answer = request.send().await.map_err(|error| self.broken(&error.without_url()))?;
        match answer.status() {
            status if status.is_success() => Ok(answer),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let fix = format!(
                    "the registry refused access; run `docker login {}`",
                    self.image.registry()
                );
                Err(self.failure(FailureKind::Unauthenticated, "registry.unauthenticated", &fix))
            }
            StatusCode::NOT_FOUND => {
                let cause = "the registry has no such name or tag";
                Err(self.failure(FailureKind::NotFound, "registry.not-found", cause))
            }
            status => Err(self.failed(&format!("the registry answered {status}"))),
        }
    }

    async fn read(&self, answer: Response, what: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let too_large = || self.failed(&format!("{what} is larger than {} MiB", max_bytes >> 20));
        self.read_up_to(answer, max_bytes).await?.ok_or_else(too_large)
    }

    async fn read_up_to(&self, mut answer: Response, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        while let Some(piece) = answer.chunk().await.map_err(|error| self.broken(&error))? {
            if (body.len() + piece.len()) as u64 > max_bytes {
                return Ok(None);
            }
            body.extend_from_slice(&piece);
        }
        Ok(Some(body))
    }

    fn broken(&self, error: &(dyn std::error::Error + 'static)) -> Failure {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        self.failed(&root.unwrap_or(error).to_string())
    }

    fn failed(&self, cause: &str) -> Failure {
        self.failure(FailureKind::Unavailable, "registry.failed", cause)
    }

    fn failure(&self, kind: FailureKind, code: &'static str, cause: &str) -> Failure {
        Failure::new(kind, code, format!("{}: {cause:.500}", self.label()))
    }

    pub(crate) fn label(&self) -> String {
        format!("oci://{}", self.image)
    }
}

fn unusable(message: String) -> Failure {
    Failure::invalid("registry.setting", message)
}

/// The user and the password that `docker login` has stored.
pub async fn stored_login(image: &Reference) -> Result<Option<(String, String)>> {
    // Docker stores the login of its own registry under this name.
    let is_hub = image.registry() == "docker.io";
    let server = if is_hub { "https://index.docker.io/v1/" } else { image.resolve_registry() };
    let key = server.to_owned();
    let found = tokio::task::spawn_blocking(move || docker_credential::get_credential(&key)).await;
    match found.map_err(|error| unusable(format!("cannot read the login: {error}")))? {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some((user, password))),
        Ok(DockerCredential::IdentityToken(_)) | Err(Unreadable::CredentialDecodingError) => {
            Err(unusable(format!(
                "the login for {server} is not a user and a password; run `docker login` again"
            )))
        }
        // A helper fails in the same way when it has none.
        Err(_) => Ok(None),
    }
}
