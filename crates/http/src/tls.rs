//! TLS: whom to trust, and an endpoint's own certificate.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use sha2::{Digest, Sha256};
use tokio_rustls::TlsConnector;

use angarium_core::error::Error;
use angarium_core::text;

pub fn read_ca_file(path: &Path) -> Result<RootCertStore, Error> {
    let refuse = |why: String| {
        Error::invalid(
            format!("could not read certificates from {path:?}: {why}"),
            "Name a PEM file that the server's user can read.",
        )
    };
    let pem = std::fs::read_to_string(path).map_err(|error| refuse(error.to_string()))?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(text::trim(&pem).as_bytes()) {
        let certificate = certificate.map_err(|error| refuse(error.to_string()))?;
        roots.add(certificate).map_err(|error| refuse(error.to_string()))?;
    }
    if roots.is_empty() { Err(refuse("it holds none".to_owned())) } else { Ok(roots) }
}

pub struct Trust(Arc<ClientConfig>);

impl Trust {
    /// A `ca_file` that cannot be read adds no trust. The worker warns of it when it loads settings.
    pub fn load(ca_file: Option<&Path>) -> Self {
        let mut roots = ca_file.and_then(|path| read_ca_file(path).ok()).unwrap_or(RootCertStore::empty());
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default provider supports the default protocol versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Self(config.into())
    }

    pub fn connector(&self, identity: Option<&Identity>) -> io::Result<TlsConnector> {
        let Some(identity) = identity else { return Ok(Arc::clone(&self.0).into()) };
        let mut config = ClientConfig::clone(&self.0);
        config.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(identity.certified_key().map_err(io::Error::other)?));
        // A resumed session would carry one endpoint's certificate to another's request.
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config).into())
    }
}

/// A client certificate with its chain and private key, in PEM. It is parsed for each handshake.
#[derive(Clone)]
pub struct Identity(Arc<str>);

impl Identity {
    pub fn new(pem: &str) -> Self {
        Self(text::trim(pem).lines().map(str::trim).collect::<Vec<_>>().join("\n").into())
    }

    pub fn fingerprint(&self) -> [u8; 32] {
        Sha256::digest(self.0.as_bytes()).into()
    }

    pub fn certified_key(&self) -> Result<CertifiedKey, Error> {
        text::check_length("client certificate", &self.0, 64 * 1024)?;
        let refuse = |flaw: &str| {
            let hint =
                "Give the certificate, then its chain, and its unencrypted private key, as one PEM text.";
            Error::invalid(format!("client certificate {flaw}"), hint)
        };
        let pem = self.0.as_bytes();
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem)
            .collect::<Result<_, _>>()
            .map_err(|_| refuse("is not valid PEM"))?;
        if chain.is_empty() {
            return Err(refuse("holds no certificate"));
        }
        let key =
            PrivateKeyDer::from_pem_slice(pem).map_err(|_| refuse("holds no unencrypted private key"))?;
        CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => refuse("does not match its private key"),
            other => refuse(&format!("cannot be used: {other}")),
        })
    }
}
