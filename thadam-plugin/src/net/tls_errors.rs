//! What TLS errors mean to an operator.

use std::io;

use rustls::{AlertDescription, CertificateError};

use super::address::Address;
use super::verifier::{has_no_name, is_a_ca, is_version_1};
use crate::failure::Failure;

/// What to tell the operator, if `error` is a refusal by either side of a TLS handshake.
pub fn explain_tls_error(error: &io::Error, server: &Address) -> Option<Failure> {
    use AlertDescription as Alert;
    use CertificateError as Certificate;

    let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
    let said = |advice: &str| format!("TLS with {server} failed: {error}; {advice}");
    let advice = match error {
        rustls::Error::InvalidCertificate(problem) => match problem {
            Certificate::ExpiredContext { .. } | Certificate::NotValidYetContext { .. } => {
                return Some(Failure::transient(said(&format!(
                    "this box's clock reads {:.0}: set it if that is wrong, or else renew the \
                     server's certificate",
                    jiff::Timestamp::now()
                ))));
            }
            _ if has_no_name(problem) => {
                "reissue the server's certificate with a subjectAltName, since its CN does not count"
            }
            Certificate::NotValidForNameContext { .. } => {
                "put a name that the certificate has in `url`, or in `tls.server_name`"
            }
            _ if is_version_1(problem) => {
                "the server's certificate is X.509 v1: reissue it as v3 with a subjectAltName \
                 (`openssl x509 -req -extfile`)"
            }
            _ if is_a_ca(problem) => {
                "the server presents a CA's certificate, as a self-signed one often is: set \
                 `tls.ca` to that very certificate, or issue the server one with `CA:FALSE`"
            }
            Certificate::Other(_) => "reissue the server's certificate",
            _ => {
                "set `tls.ca` to the CA that issued the server's certificate, or to that \
                  certificate if it is self-signed"
            }
        },
        rustls::Error::AlertReceived(Alert::NoApplicationProtocol) => {
            "set `tls.alpn` to a protocol that the server accepts"
        }
        rustls::Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::UnsupportedCertificate
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::UnknownCA
            | Alert::AccessDenied
            | Alert::DecryptError
            | Alert::HandshakeFailure,
        ) => "set `tls.cert` and `tls.key` to a client certificate that the server trusts",
        _ => return Some(Failure::transient(said("check that this port speaks TLS 1.2 or 1.3"))),
    };
    Some(Failure::fatal(said(advice)))
}
