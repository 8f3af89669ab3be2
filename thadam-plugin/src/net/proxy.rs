//! Reaches a server through an HTTP proxy, with CONNECT.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use url::Url;

use super::address::Address;
use super::dial::dial;
use super::upgrade::ask;
use crate::failure::Failure;

/// An HTTP proxy, parsed from `http://[user:password@]host[:port]`. No error repeats the login.
#[derive(Clone)]
pub struct Proxy {
    address: Address,
    /// `user:password`, in Base64.
    login: Option<String>,
}

impl FromStr for Proxy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write http://host:port, or http://user:password@host:port with the \
                            login percent-encoded";
        let url = Url::parse(text).map_err(|error| format!("not a URL ({error}): {FORM}"))?;
        if url.scheme() != "http" {
            return Err(format!("unsupported kind of proxy: {FORM}"));
        }
        if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
            return Err(format!("a proxy has no path, query or fragment: {FORM}"));
        }
        let address = Address::of(&url, 80).map_err(|mistake| format!("{mistake}: {FORM}"))?;
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>())
        });
        Ok(Self { address, login })
    }
}

impl Proxy {
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Gives a socket that leads to `server`, whose name the proxy looks up. Use it as one from
    /// [`dial`], but that its peer is the proxy.
    pub async fn tunnel(&self, server: &Address) -> Result<TcpStream, Failure> {
        let proxy = &self.address;
        let mut request = format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n");
        if let Some(login) = &self.login {
            request += &format!("Proxy-Authorization: Basic {login}\r\n");
        }
        request += "\r\n";
        let asked = async {
            let mut socket = dial(proxy).await?;
            ask(&mut socket, &request).await.map(|answer| (socket, answer))
        };
        let (socket, answer) = asked.await.map_err(|error| {
            Failure::transient(format!(
                "cannot use the proxy {proxy}: {error}; check `proxy`, and that it is running"
            ))
        })?;
        let said = |advice| format!("the proxy {proxy} answered {answer} for {server}; {advice}");
        Err(match answer.status {
            200..300 => return Ok(socket),
            _ if answer.is_passing() => {
                Failure::transient(said("check `url`, and that the proxy can reach that server"))
            }
            // Some proxies answer a wrong login as a web server would.
            401 | 407 => Failure::fatal(said(
                "give `proxy` a login that it accepts, as in http://user:password@host:port",
            )),
            _ => Failure::fatal(said("have it allow CONNECT to that host and port")),
        })
    }
}
