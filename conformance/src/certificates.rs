//! Certificates made at test time.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate authority that exists for one test.
///
/// ```
/// use conformance::{Authority, Broker, Relay, Scratch};
///
/// let (authority, folder) = (Authority::default(), Scratch::default());
/// let client = authority.client("edge-01");
/// folder.write("ca.pem", authority.pem());
/// folder.write("client.pem", &client.certificate);
/// folder.write("client.key", &client.key);
///
/// let broker = Broker::start()?;
/// let mutual_tls = authority.server(&["127.0.0.1"]).server_config(Some(&authority), &[]);
/// let relay = Relay::start_tls(broker.address(), mutual_tls)?;
/// assert!(relay.url().starts_with("mqtts://"));
/// # anyhow::Ok(())
/// ```
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its private key, in PEM.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Default for Authority {
    fn default() -> Self {
        let mut params = named(&format!("test authority {:08x}", fastrand::u32(..)), &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("the authority signs itself"))
    }
}

impl Authority {
    /// Its certificate, for `tls.ca`.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Its private key, for signing with another tool.
    pub fn key_pem(&self) -> String {
        self.0.key().serialize_pem()
    }

    /// For a server with these DNS names and IP addresses.
    pub fn server(&self, names: &[&str]) -> Identity {
        let mut params = named("test server", names);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.issue(&params)
    }

    pub fn client(&self, common_name: &str) -> Identity {
        let mut params = named(common_name, &[]);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(&params)
    }

    /// Signs any certificate, such as one that has expired, for a new P-256 key in PKCS#8.
    pub fn issue(&self, params: &CertificateParams) -> Identity {
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("the authority signs it");
        Identity { certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

impl Identity {
    /// Signed by its own key, and marked as a CA's, as `openssl req -x509` marks one.
    pub fn self_signed(names: &[&str]) -> Self {
        let mut params = named("self-signed server", names);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self::self_signed_with(&params)
    }

    pub fn self_signed_with(params: &CertificateParams) -> Self {
        let key = new_key();
        let certificate = params.self_signed(&key).expect("it signs itself");
        Self { certificate: certificate.pem(), key: key.serialize_pem() }
    }

    /// The certificate as [`Handshake::client_certificate`](crate::Handshake) shows it.
    pub fn der(&self) -> Vec<u8> {
        CertificateDer::from_pem_slice(self.certificate.as_bytes()).expect("it is PEM").to_vec()
    }

    /// A server that presents this identity, for [`Relay::start_tls`](crate::Relay::start_tls).
    /// With `clients_of`, it demands a client certificate from that authority.
    pub fn server_config(
        &self,
        clients_of: Option<&Authority>,
        alpn: &[&str],
    ) -> Arc<ServerConfig> {
        #[expect(deprecated, reason = "ring, as in Thadam, has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = clients_of.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
            let mut roots = RootCertStore::empty();
            roots.add(authority.0.der().clone()).expect("the authority can be a root");
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), Arc::clone(&provider))
                .build()
                .expect("one root is enough")
        });
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).expect("the key is PEM");
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![self.der().into()], key)
            .expect("the key is the certificate's");
        config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
        Arc::new(config)
    }
}

fn named(common_name: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
    let mut params = CertificateParams::new(names).expect("the names are ASCII");
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key can be made")
}
