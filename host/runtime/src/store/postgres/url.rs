//! From a database's URL to the settings for a connection. No message repeats any of the URL.

use std::{net::IpAddr, sync::Arc};

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

const FORM: &str = "write it as postgres://USER:PASSWORD@HOST/DATABASE, \
                    with each special character of the password as %XX";

/// The error says what to do.
pub(super) fn parse(url: &str) -> Result<(Config, ClientConfig), String> {
    // The client takes a password up to the first `@`, even with a `?` in it.
    let url = url.trim();
    let start = url.match_indices('?').map(|(at, _)| at).find(|at| Some(*at) > url.find('@'));
    let (base, query) = url.split_at(start.unwrap_or(url.len()));
    let query = query.trim_start_matches('?');
    if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
        return Err(FORM.into());
    }
    // The client's own parser knows only some modes, and no authorities.
    let (mut mode, mut authorities, mut others) = (None, None, Vec::new());
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", path)) => {
                authorities = Some(percent_decode_str(path).decode_utf8_lossy());
            }
            _ => others.push(parameter),
        }
    }
    let mut config: Config = format!("{base}?{}", others.join("&"))
        .parse()
        .map_err(|_| format!("{FORM}, and check its parameters"))?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(FORM.into());
    }
    config.ssl_mode(match mode {
        None | Some("allow" | "prefer") if authorities.is_none() && is_local(&config) => {
            SslMode::Disable
        }
        Some("disable") if authorities.is_none() => SslMode::Disable,
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => {
            return Err(
                "set `sslmode` to `verify-full`, or to `disable` with no `sslrootcert`".into()
            );
        }
    });
    if config.get_application_name().is_none() {
        config.application_name("sandplug");
    }
    let needs_tls = config.get_ssl_mode() == SslMode::Require;
    Ok((config, tls(needs_tls, authorities.as_deref().filter(|path| *path != "system"))?))
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// The certificate and its name are always checked.
fn tls(is_needed: bool, authorities: Option<&str>) -> Result<ClientConfig, String> {
    let unusable = |error| {
        format!("TLS can't be set up ({error}); set `sslrootcert` to a file of CA certificates")
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
    let mut roots = RootCertStore::empty();
    match authorities {
        Some(path) => {
            let found = CertificateDer::pem_file_iter(path).into_iter().flatten().flatten();
            if roots.add_parsable_certificates(found).0 == 0 {
                return Err(
                    "`sslrootcert` must name a readable file of certificates in PEM form".into()
                );
            }
        }
        None if is_needed => {
            return Ok(builder.with_platform_verifier().map_err(unusable)?.with_no_client_auth());
        }
        None => {}
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
