//! Whom to trust: the system's roots, and the operator's `ca_file`.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::refusal::Refusal;

pub fn read_ca_file(path: &Path) -> Result<RootCertStore, Refusal> {
    let refuse = |why: String| {
        Refusal::invalid(
            format!("could not read certificates from {path:?}: {why}"),
            "Name a PEM file that the server's user can read.",
        )
    };
    let pem = std::fs::read_to_string(path).map_err(|error| refuse(error.to_string()))?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(crate::text::trim(&pem).as_bytes()) {
        let certificate = certificate.map_err(|error| refuse(error.to_string()))?;
        roots.add(certificate).map_err(|error| refuse(error.to_string()))?;
    }
    if roots.is_empty() { Err(refuse("it holds none".to_owned())) } else { Ok(roots) }
}

/// A `ca_file` that cannot be read adds no trust. The worker warns of it when it loads settings.
pub fn connector(ca_file: Option<&Path>) -> TlsConnector {
    let mut roots = ca_file.and_then(|path| read_ca_file(path).ok()).unwrap_or(RootCertStore::empty());
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let mut config =
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default provider supports the default protocol versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    TlsConnector::from(Arc::new(config))
}
