//! Checks a server's certificate, which may be one of the trusted certificates itself.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};

/// The usual checks, less two that `openssl req -x509` fails by default: it marks its certificate
/// as a CA's, and gives it no subjectAltName. Neither matters in a certificate that the operator
/// trusts byte for byte. Its dates, any names that it has, and the proof of its key still count.
#[derive(Debug)]
pub(super) struct Verifier {
    pub usual: Arc<WebPkiServerVerifier>,
    /// What `tls.ca` holds.
    pub listed: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verdict = self.usual.verify_server_cert(presented, intermediates, name, ocsp, now);
        if !self.listed.contains(presented) {
            return verdict;
        }
        let verdict = match verdict {
            // The dates are checked before this, and the name after it.
            Err(Error::InvalidCertificate(problem)) if is_a_ca(&problem) => {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)
            }
            verdict => verdict.map(drop),
        };
        match verdict {
            Err(Error::InvalidCertificate(problem)) if has_no_name(&problem) => {}
            verdict => verdict?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

pub(super) fn is_a_ca(problem: &CertificateError) -> bool {
    is_called(problem, "CaUsedAsEndEntity")
}

pub(super) fn is_version_1(problem: &CertificateError) -> bool {
    is_called(problem, "UnsupportedCertVersion")
}

pub(super) fn has_no_name(problem: &CertificateError) -> bool {
    matches!(problem, CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty())
}

/// rustls passes some problems on from its verifier, whose type it does not export.
fn is_called(problem: &CertificateError, name: &str) -> bool {
    matches!(problem, CertificateError::Other(other) if format!("{:?}", other.0) == name)
}
