//! A server's TLS: its config, and its files.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::SingleCertAndKey;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::reloaded::Reloaded;
use crate::failure::Failure;
use crate::net::tls::{Identity, Unusable, at, provider, roots};
use crate::secret::CredentialFile;
use crate::setup::Setup;

/// The files are PEM, and are read again when they change.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ServerTls")]
pub struct ServerTlsConfig {
    /// The server's certificate, followed by any intermediates.
    cert: PathBuf,
    /// The unencrypted private key of `cert`, as PKCS#8, PKCS#1 or SEC1.
    key: PathBuf,
    /// Every client must present a certificate that one of these CAs issued.
    client_ca: Option<PathBuf>,
}

impl ServerTlsConfig {
    /// For `#[serde(default, deserialize_with)]`. It refuses a bare `tls:`, which serde would take
    /// for plain text.
    pub fn if_present<'de, D: Deserializer<'de>>(keys: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(keys).map(Some)
    }
}

#[derive(Clone)]
pub struct ServerTls {
    cert: CredentialFile,
    key: CredentialFile,
    client_ca: Option<CredentialFile>,
}

impl ServerTls {
    pub fn check(config: &ServerTlsConfig, setup: &mut Setup<'_>) -> Self {
        let tls = Self {
            cert: setup.credential_file(&config.cert),
            key: setup.credential_file(&config.key),
            client_ca: config.client_ca.as_ref().map(|ca| setup.credential_file(ca)),
        };
        if let Err(unusable) = tls.load() {
            setup.unusable(unusable.key, unusable.problem);
        }
        tls
    }

    pub fn checks_clients(&self) -> bool {
        self.client_ca.is_some()
    }

    pub fn watch(&self) -> Result<Reloaded<ServerConfig>, Failure> {
        let files = [&self.cert, &self.key].into_iter().chain(&self.client_ca).cloned().collect();
        let tls = self.clone();
        Reloaded::new(files, move || tls.load().map_err(|unusable| unusable.problem))
    }

    fn load(&self) -> Result<ServerConfig, Unusable> {
        let provider = Arc::new(provider());
        let identity =
            Identity { cert: self.cert.clone(), key: self.key.clone() }.load(&provider)?;
        let verifier = match &self.client_ca {
            Some(ca) => {
                let at_ca = at("tls.client_ca");
                let roots = roots(Some(ca)).map_err(|unusable| at_ca(unusable.problem))?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .map_err(|error| at_ca(error.to_string()))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        Ok(ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| at("tls")(error.to_string()))?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
    }
}
