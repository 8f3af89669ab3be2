//! A client's TLS: its config, and its files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::verifier::Verifier;
use crate::secret::{CredentialFile, read_file};
use crate::setup::Setup;

/// The files are PEM, and are read at every connect.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tls")]
pub struct TlsConfig {
    /// The certificates to trust, in place of the platform's: a CA's, or the server's own if it is
    /// self-signed.
    ca: Option<PathBuf>,
    /// The client's certificate, followed by any intermediates, for mutual TLS. Requires `key`.
    cert: Option<PathBuf>,
    /// The unencrypted private key of `cert`, as PKCS#8, PKCS#1 or SEC1.
    key: Option<PathBuf>,
    /// The name that the server's certificate must have, if that is not the URL's host.
    server_name: Option<String>,
    /// The application protocols to offer, such as `[x-amzn-mqtt-ca]`.
    #[serde(default)]
    alpn: Vec<String>,
}

/// A checked [`TlsConfig`], for [`Credentials`](super::Credentials).
pub struct Tls {
    ca: Option<CredentialFile>,
    identity: Option<Identity>,
    server_name: ServerName<'static>,
    alpn: Vec<Vec<u8>>,
}

pub(crate) struct Identity {
    pub cert: CredentialFile,
    pub key: CredentialFile,
}

pub(crate) struct Unusable {
    pub key: &'static str,
    pub problem: String,
}

pub(super) struct Connector {
    connector: TlsConnector,
    server_name: ServerName<'static>,
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds on any edge box"
)]
pub(crate) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(crate) fn at(key: &'static str) -> impl Fn(String) -> Unusable {
    move |problem| Unusable { key, problem }
}

impl Tls {
    /// Checks the block at the key `tls`, for a server whose `url` names `host`.
    pub fn check(config: &TlsConfig, host: &str, setup: &mut Setup<'_>) -> Option<Self> {
        let ca = config.ca.as_ref().map(|ca| setup.credential_file(ca));
        let identity = match (&config.cert, &config.key) {
            (None, None) => Some(None),
            (Some(cert), Some(key)) => Some(Some(Identity {
                cert: setup.credential_file(cert),
                key: setup.credential_file(key),
            })),
            (Some(_), None) => setup.checked("tls.cert", Err("`tls.cert` requires `tls.key`")),
            (None, Some(_)) => setup.checked("tls.key", Err("`tls.key` requires `tls.cert`")),
        };
        let (key, name) =
            config.server_name.as_deref().map_or(("url", host), |name| ("tls.server_name", name));
        let server_name = ServerName::try_from(name.to_owned())
            .map_err(|_| "TLS needs a DNS name or an IP address here");
        let server_name = setup.checked(key, server_name);
        let fits = |name: &String| (1..=255).contains(&name.len());
        let alpn = (config.alpn.len() <= 16 && config.alpn.iter().all(fits))
            .then(|| config.alpn.iter().map(|name| name.as_bytes().to_vec()).collect())
            .ok_or("`tls.alpn` takes up to 16 names of 1 to 255 bytes");
        let alpn = setup.checked("tls.alpn", alpn);

        let provider = provider();
        let presented = identity.iter().flatten().map(|identity| identity.load(&provider).err());
        for unusable in [roots(ca.as_ref()).err()].into_iter().chain(presented).flatten() {
            setup.unusable(unusable.key, unusable.problem);
        }
        Some(Self { ca, identity: identity?, server_name: server_name?, alpn: alpn? })
    }

    fn verifier(&self, provider: &Arc<CryptoProvider>) -> Result<Verifier, Unusable> {
        let roots = Arc::new(roots(self.ca.as_ref())?);
        let usual = WebPkiServerVerifier::builder_with_provider(roots, provider.clone())
            .build()
            .map_err(|error| at("tls.ca")(error.to_string()))?;
        let listed = self.ca.as_ref().map(certificates).transpose().map_err(at("tls.ca"))?;
        Ok(Verifier { usual, listed: listed.unwrap_or_default() })
    }

    pub(super) fn load(&self) -> Result<Connector, Unusable> {
        let provider = Arc::new(provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| at("tls")(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier(&provider)?));
        let mut config = match &self.identity {
            Some(identity) => {
                let identity = SingleCertAndKey::from(identity.load(&provider)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = self.alpn.clone();
        Ok(Connector { connector: Arc::new(config).into(), server_name: self.server_name.clone() })
    }
}

impl Connector {
    pub fn names_server(&self) -> bool {
        matches!(self.server_name, ServerName::DnsName(_))
    }

    pub async fn connect(&self, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        self.connector.connect(self.server_name.clone(), socket).await
    }
}

impl Identity {
    pub fn load(&self, provider: &CryptoProvider) -> Result<CertifiedKey, Unusable> {
        let chain = certificates(&self.cert).map_err(at("tls.cert"))?;
        let key = private_key(&self.key, provider).map_err(at("tls.key"))?;
        // rustls would parse the certificate to compare keys, and it cannot parse X.509 v1.
        let belongs = key.public_key().is_none_or(|public| {
            chain[0].windows(public.len()).any(|part| part == public.as_ref())
        });
        if !belongs {
            return Err(at("tls.key")(format!(
                "the key in {} does not match the certificate in {}: they must be a pair, with the \
                 holder's own certificate first in its file",
                self.key, self.cert
            )));
        }
        Ok(CertifiedKey::new(chain, key))
    }
}

pub(crate) fn roots(ca: Option<&CredentialFile>) -> Result<RootCertStore, Unusable> {
    let mut roots = RootCertStore::empty();
    let (found, key, problem) = match ca {
        Some(ca) => {
            let problem = format!("no certificate in {ca} can be used as a trust root");
            (certificates(ca).map_err(at("tls.ca"))?, "tls.ca", problem)
        }
        None => {
            let problem = "this system has no trust roots: install its `ca-certificates` package, \
                           or set `tls.ca`";
            (rustls_native_certs::load_native_certs().certs, "url", problem.to_owned())
        }
    };
    roots.add_parsable_certificates(found);
    if roots.is_empty() { Err(at(key)(problem)) } else { Ok(roots) }
}

fn read_pem(file: &CredentialFile) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&read_file(file)?).replace('\u{feff}', ""))
}

/// At least one.
fn certificates(file: &CredentialFile) -> Result<Vec<CertificateDer<'static>>, String> {
    // The PEM reader's errors can quote the file, which may also hold a key.
    let found: Vec<_> = CertificateDer::pem_slice_iter(read_pem(file)?.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| format!("{file} is damaged or cut short: it is not valid PEM"))?;
    if found.is_empty() {
        return Err(format!("{file} holds no certificate in PEM form (`BEGIN CERTIFICATE`)"));
    }
    Ok(found)
}

fn private_key(
    file: &CredentialFile,
    provider: &CryptoProvider,
) -> Result<Arc<dyn SigningKey>, String> {
    let pem = read_pem(file)?;
    if pem.contains("BEGIN ENCRYPTED") || pem.contains("4,ENCRYPTED") {
        return Err(format!(
            "the key in {file} is encrypted: decrypt it with `openssl pkey -in {file} -out NEW`"
        ));
    }
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| format!("{file} holds no whole private key in PEM form"))?;
    provider.key_provider.load_private_key(key).map_err(|_| {
        format!(
            "the key in {file} is of an unsupported kind: use RSA of 2048 to 4096 bits, \
             ECDSA P-256 or P-384, or Ed25519"
        )
    })
}

/// For `#[serde(default, deserialize_with)]` on a key whose presence turns TLS on. A bare `tls:`
/// then means `tls: {}`, where serde would take it for plain text.
pub fn deserialize_tls<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}
