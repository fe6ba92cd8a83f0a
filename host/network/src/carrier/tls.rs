//! The two halves of a connection to a secret's HTTPS server.

use std::{io, sync::Arc};

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose};
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName},
    },
};

use super::{
    destination::{Target, in_time},
    inside::Stream,
};
use crate::{messages::Secrets, trust};

pub(super) struct Tls {
    name: ServerName<'static>,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Tls {
    pub(super) fn new(server: &Target, keys: &Secrets) -> io::Result<Self> {
        let name = match server {
            Target::Name(name, _) => name.clone().try_into().map_err(io::Error::other)?,
            Target::Address(address) => ServerName::from(address.ip()),
        };
        let (certificate, key) = certify(&name.to_str(), &keys.authority_key)?;
        let provider = Arc::new(default_provider());
        let mut inner = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(vec![certificate], key))
            .map_err(io::Error::other)?;
        inner.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(keys.roots.iter().map(|it| CertificateDer::from_slice(it)));
        let outer = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { name, acceptor: Arc::new(inner).into(), connector: Arc::new(outer).into() })
    }

    /// Plays the server to the sandbox's client.
    pub(super) async fn accept<S: Stream>(&self, client: S) -> io::Result<impl Stream + use<S>> {
        in_time(self.acceptor.accept(client)).await
    }

    /// Fails unless the host trusts the real server's certificate for its name.
    pub(super) async fn connect<S: Stream>(&self, server: S) -> io::Result<impl Stream + use<S>> {
        in_time(self.connector.connect(self.name.clone(), server)).await
    }
}

fn certify(
    host: &str,
    authority_key: &[u8],
) -> io::Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
    let authority = trust::authority(authority_key)?;
    let certifying = CertificateParams::new([host.to_owned()]).and_then(|mut params| {
        params.distinguished_name.push(DnType::CommonName, format!("{host:.64}"));
        // Python's strict checks want all of these.
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        Ok((
            params.signed_by(&key, &authority)?.into(),
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        ))
    });
    certifying.map_err(io::Error::other)
}
