//! A certificate of a test's own, for its loopback servers.

use std::{fmt, fs, io, sync::Arc};

use tempfile::NamedTempFile;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs},
};

/// Self-signed, and so also the authority that a client must trust.
#[derive(Clone)]
pub struct Certificate {
    pub(crate) signed: Arc<rcgen::CertifiedKey<rcgen::KeyPair>>,
    file: Arc<NamedTempFile>,
}

impl Certificate {
    /// Makes a new one.
    pub fn new() -> io::Result<Self> {
        let names = ["127.0.0.1", "localhost", "*.preview.localhost"].map(String::from);
        let signed = rcgen::generate_simple_self_signed(names).map_err(io::Error::other)?;
        let file = NamedTempFile::new()?;
        fs::write(&file, signed.cert.pem())?;
        Ok(Self { signed: signed.into(), file: file.into() })
    }

    /// In PEM form.
    pub fn pem(&self) -> String {
        self.signed.cert.pem()
    }

    /// The variable that has a client trust it.
    pub fn variable(&self) -> (String, String) {
        ("SSL_CERT_FILE".into(), self.file.path().display().to_string())
    }

    pub(crate) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let key = self.signed.signing_key.serialize_der().try_into().map_err(io::Error::other)?;
        let chain = vec![self.signed.cert.der().clone()];
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificate").finish_non_exhaustive()
    }
}
