//! A web server on the host, which remembers who came.

use std::{
    env, fs, io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use tempfile::TempDir;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs::default_provider, pki_types::PrivateKeyDer},
};

/// Serves the files of a folder, which starts with `hello`. It ends with its test's runtime.
///
/// `/echo` repeats the request's head, `/gzip` claims to be compressed, and `/endless` never ends.
pub struct Site {
    /// `IP:PORT`.
    pub address: String,
    /// The port alone.
    pub port: u16,
    /// What it serves.
    pub folder: TempDir,
    connections: AtomicUsize,
    requires_login: AtomicBool,
    heads: Mutex<Vec<String>>,
}

impl Site {
    /// On loopback.
    pub async fn start() -> Arc<Self> {
        Self::at("127.0.0.1:0").await
    }

    /// At `IP:PORT`.
    pub async fn at(address: &str) -> Arc<Self> {
        Self::serve(address, None).await
    }

    /// With HTTPS, and a certificate for `name` that it serves as `cert.pem`, and the host trusts.
    pub async fn secure(address: &str, name: &str) -> Arc<Self> {
        let mut params = rcgen::CertificateParams::new([name.into()]).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap();
        let roots = env::var("SSL_CERT_FILE").unwrap();
        fs::write(&roots, fs::read_to_string(&roots).unwrap_or_default() + &certificate.pem())
            .unwrap();
        let (chain, key) =
            (vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let site = Self::serve(address, Some(Arc::new(config.unwrap()).into())).await;
        fs::write(site.folder.path().join("cert.pem"), certificate.pem()).unwrap();
        site
    }

    async fn serve(address: &str, tls: Option<TlsAcceptor>) -> Arc<Self> {
        let listener = TcpListener::bind(address).await.unwrap();
        let (address, folder) = (listener.local_addr().unwrap(), TempDir::new().unwrap());
        fs::write(folder.path().join("hello"), "from the host").unwrap();
        let site = Arc::new(Self {
            address: address.to_string(),
            port: address.port(),
            folder,
            connections: AtomicUsize::new(0),
            requires_login: AtomicBool::new(false),
            heads: Mutex::default(),
        });
        let serving = Arc::clone(&site);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                serving.connections.fetch_add(1, Ordering::SeqCst);
                let (site, tls) = (Arc::clone(&serving), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => site.answer(tls.accept(stream).await?).await,
                        None => site.answer(stream).await,
                    }
                });
            }
        });
        site
    }

    /// How many it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// How many it has read.
    pub fn requests(&self) -> usize {
        self.heads.lock().unwrap().len()
    }

    /// From now on, it refuses a request that has no `Authorization`.
    pub fn require_login(&self) {
        self.requires_login.store(true, Ordering::SeqCst);
    }

    /// The head of the latest request.
    pub fn last_head(&self) -> String {
        self.heads.lock().unwrap().last().unwrap().clone()
    }

    async fn answer(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let head = read_head(&mut stream).await?;
        let path = head.split([' ', '?']).nth(1).unwrap_or_default().trim_start_matches('/');
        let mut file = self.folder.path().join(path);
        if file.is_dir() {
            file.push("index.html");
        }
        if head.is_empty() {
            return Ok(());
        }
        self.heads.lock().unwrap().push(head.clone());
        let (status, more, body) = match path {
            _ if self.requires_login.load(Ordering::SeqCst) && !head.contains("Authorization") => {
                (401, "www-authenticate: Basic\r\n".into(), Vec::new())
            }
            "echo" => (
                200,
                format!("seen: {}\r\n", head.trim().replace("\r\n", " ")),
                head.clone().into(),
            ),
            "gzip" => (200, "content-encoding: gzip\r\n".into(), head.clone().into()),
            "endless" => {
                return tokio::io::copy(&mut tokio::io::repeat(b'x'), &mut stream).await.map(drop);
            }
            _ => fs::read(file)
                .map_or((404, String::new(), Vec::new()), |it| (200, String::new(), it)),
        };
        let head = format!(
            "HTTP/1.0 {status} -\r\ncontent-type: text/html\r\n{more}content-length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).await?;
        stream.shutdown().await
    }
}

/// Reads up to the empty line of a request or an answer.
pub async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut head = String::new();
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    Ok(head)
}
