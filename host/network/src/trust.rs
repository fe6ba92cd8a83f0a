//! A sandbox's own certificate authority, by which the carrier stands in for a secret's server.
//!
//! Its key stays in the state folder, so that programs go on trusting the next carrier.

use std::{
    fmt::Write as _,
    fs,
    io::{self, Write},
    path::Path,
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use sandplug_sandbox::{Result, unless_missing};
use tempfile::NamedTempFile;

use crate::link::{SandboxLink, manage};

/// What the sandbox's programs are told to trust. It is in memory, so no snapshot holds it.
pub(crate) const BUNDLE: &str = "/dev/shm/.sandplug-certificates.pem";

/// Where curl, git, Node.js, OpenSSL, Go, pip and `requests` look for that.
pub(crate) const VARIABLES: [&str; 6] = [
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

const KEY_FILE: &str = "authority-1.pk8";
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/cert.pem", "/etc/ssl/cert.pem"];
const MAX_BUNDLE_BYTES: usize = 4 << 20;

/// The certificates that this machine trusts, as DER.
pub(crate) static HOST_ROOTS: LazyLock<Vec<Box<[u8]>>> = LazyLock::new(|| {
    rustls_native_certs::load_native_certs().certs.iter().map(|it| it.as_ref().into()).collect()
});

/// The authority's key, which the first caller makes. Blocks.
pub(crate) fn key(folder: &Path) -> io::Result<Box<[u8]>> {
    let path = folder.join(KEY_FILE);
    if let Some(key) = unless_missing(fs::read(&path))? {
        return Ok(key.into());
    }
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(KeyPair::generate().map_err(io::Error::other)?.serialized_der())?;
    draft.as_file().sync_all()?;
    // Another host may have been quicker.
    let _ = draft.persist_noclobber(&path);
    Ok(fs::read(path)?.into())
}

/// Each call gives a certificate with the same name and key, so each vouches for the same servers.
pub(crate) fn authority(key: &[u8]) -> io::Result<CertifiedIssuer<'static, KeyPair>> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Sandplug, for this sandbox only");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let issuer = KeyPair::try_from(key).and_then(|key| CertifiedIssuer::self_signed(params, key));
    issuer.map_err(io::Error::other)
}

/// Writes the [`BUNDLE`], if it is missing or older than the sandbox's own certificates.
pub(crate) async fn install(link: &impl SandboxLink) -> Result<()> {
    let (files, bundle) = (link.files(), BUNDLE.parse()?);
    let mut system = None;
    for path in SYSTEM_BUNDLES {
        if let Ok(entry) = files.stat(&path.parse()?).await {
            system = Some(entry);
            break;
        }
    }
    let is_outdated = |written| system.as_ref().is_some_and(|system| system.modified_at > written);
    if files.stat(&bundle).await.is_ok_and(|entry| !is_outdated(entry.modified_at)) {
        return Ok(());
    }

    let own = match system {
        Some(entry) => files.read(&entry.path, MAX_BUNDLE_BYTES).await.ok(),
        None => None,
    };
    let composing = manage(link, |link| {
        // Many programs bring roots of their own, which the variables would take from them.
        let others = own.unwrap_or_else(|| host_roots_as_pem().into());
        Ok([authority(&key(link.folder())?)?.pem().as_bytes(), &others].concat())
    });
    files.write(&bundle, composing.await?.into()).await
}

fn host_roots_as_pem() -> String {
    const BYTES_IN_LINE: usize = 48;
    HOST_ROOTS.iter().fold(String::new(), |mut pem, root| {
        let lines: Vec<_> =
            root.chunks(BYTES_IN_LINE).map(|it| BASE64_STANDARD.encode(it)).collect();
        let body = lines.join("\n");
        let _ = writeln!(pem, "-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----");
        pem
    })
}
