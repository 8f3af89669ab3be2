//! Checks the keys that say how to reach a server, and connects to it.

use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::HeaderValue;
use thadam_plugin::net::{
    Address, Credentials, Proxy, Tls, TlsConfig, check_password_file, dial, explain_tls_error,
};
use thadam_plugin::secret::{CredentialFile, read_token};
use thadam_plugin::{Failure, Setup};
use tokio::time::timeout;
use url::{Position, Url};

use super::connection::Connection;
use super::redaction::Redaction;

/// What a `url` says about the way to its server.
pub struct Endpoint {
    pub address: Address,
    /// The value of the `Host` header.
    pub host: String,
    pub is_encrypted: bool,
}

impl Endpoint {
    /// Gives it with the text that follows the host. No error quotes the URL, which may hold a key.
    pub fn parse(text: &str) -> Result<(Self, &str), String> {
        const FORM: &str = "write http://host[:port]/path, or https://host[:port]/path for TLS";
        let (origin, rest) = split_origin(text);
        let url = Url::parse(origin).map_err(|error| format!("not a URL ({error}): {FORM}"))?;
        let (is_encrypted, default_port) = match url.scheme() {
            "http" if url.path() == "/" => (false, 80),
            "https" if url.path() == "/" => (true, 443),
            _ => return Err(format!("unsupported kind of URL: {FORM}")),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL cannot hold a login: use `username` and `password_file`".into());
        }
        let address =
            Address::of(&url, default_port).map_err(|mistake| format!("{mistake}: {FORM}"))?;
        let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
        Ok((Self { address, host, is_encrypted }, rest))
    }
}

/// Splits a URL after its host and port.
pub fn split_origin(url: &str) -> (&str, &str) {
    let host = url.find("://").map_or(0, |scheme| scheme + "://".len());
    url.split_at(url[host..].find(['/', '?', '#']).map_or(url.len(), |end| host + end))
}

/// The keys that both sinks have for their connection.
pub struct DiallerKeys<'a> {
    pub token_file: Option<&'a Path>,
    /// What stands before the token in `Authorization`.
    pub token_scheme: &'static str,
    pub username: Option<&'a str>,
    pub password_file: Option<&'a Path>,
    pub tls: Option<&'a TlsConfig>,
    pub proxy: Option<&'a str>,
}

enum Login {
    None,
    Token { scheme: &'static str, file: CredentialFile },
    Basic { username: String },
}

pub struct Dialler {
    pub endpoint: Endpoint,
    proxy: Option<Proxy>,
    credentials: Credentials,
    login: Login,
}

/// A connection, with the login that the files held when it was made.
pub struct Session {
    pub connection: Connection,
    pub authorization: Option<HeaderValue>,
    pub redaction: Redaction,
}

impl DiallerKeys<'_> {
    /// With no `endpoint`, it still reports the mistakes in the other keys.
    pub fn check(self, endpoint: Option<Endpoint>, setup: &mut Setup<'_>) -> Option<Dialler> {
        let proxy = setup.checked("proxy", self.proxy.map(str::parse::<Proxy>).transpose());
        let login = self.check_login(setup);
        let password_file =
            self.password_file.map(|file| check_password_file(setup, "password_file", file));
        let endpoint = endpoint?;
        let tls = match self.tls {
            keys if endpoint.is_encrypted => {
                let host = endpoint.address.host();
                Some(Tls::check(keys.unwrap_or(&TlsConfig::default()), host, setup)?)
            }
            Some(_) => {
                setup.checked("tls", Err("`tls` needs a `url` that starts with https://"))?
            }
            None => None,
        };
        let credentials = Credentials::new(password_file, tls);
        Some(Dialler { endpoint, proxy: proxy?, credentials, login: login? })
    }

    fn check_login(&self, setup: &mut Setup<'_>) -> Option<Login> {
        let (key, mistake) = match (self.token_file, self.username, self.password_file) {
            (None, None, None) => return Some(Login::None),
            (Some(path), None, None) => {
                let (scheme, file) = (self.token_scheme, setup.credential_file(path));
                if let Err(problem) = token(&file) {
                    setup.unusable("token_file", problem);
                }
                return Some(Login::Token { scheme, file });
            }
            (Some(_), ..) => {
                ("token_file", "give `token_file`, or `username` with `password_file`, not both")
            }
            (None, None, Some(_)) => ("password_file", "`password_file` requires `username`"),
            (None, Some(_), None) => ("username", "`username` requires `password_file`"),
            (None, Some(name), _) if name.contains(|it: char| it == ':' || it.is_control()) => {
                ("username", "HTTP allows no `:` and no control character in a username")
            }
            (None, Some(name), _) => return Some(Login::Basic { username: name.to_owned() }),
        };
        setup.error(key, mistake);
        None
    }
}

fn token(file: &CredentialFile) -> Result<String, String> {
    let token = read_token(file)?;
    if token.contains(char::is_control) {
        return Err(format!("cannot read a token from {file}: it has a control character"));
    }
    Ok(token)
}

impl Dialler {
    /// Reads the files afresh, and adds their secrets to `redaction`.
    pub async fn connect(
        &mut self,
        patience: Duration,
        mut redaction: Redaction,
    ) -> Result<Session, Failure> {
        let secrets = self.credentials.load()?;
        let authorization = match &self.login {
            Login::None => None,
            Login::Token { scheme, file } => Some((*scheme, token(file).map_err(Failure::fatal)?)),
            Login::Basic { username } => {
                let password = secrets.password().unwrap_or_default();
                redaction.hide(password);
                redaction.hide(username);
                Some(("Basic", STANDARD.encode(format!("{username}:{password}"))))
            }
        };
        let authorization = authorization.and_then(|(scheme, secret)| {
            redaction.hide(&secret);
            HeaderValue::try_from(format!("{scheme} {secret}")).ok()
        });

        let address = &self.endpoint.address;
        let unreachable = |cause: &dyn std::fmt::Display| {
            let advice = "check `url`, and that the server is running";
            Failure::transient(format!("cannot reach {address}: {cause}; {advice}"))
        };
        let connected = async {
            let socket = match &self.proxy {
                Some(proxy) => proxy.tunnel(address).await?,
                None => dial(address).await.map_err(|error| unreachable(&error))?,
            };
            let stream = secrets.secure(socket).await.map_err(|error| {
                explain_tls_error(&error, address).unwrap_or_else(|| unreachable(&error))
            })?;
            Connection::new(stream).await.map_err(|error| unreachable(&error))
        };
        let connection = timeout(patience, connected)
            .await
            .map_err(|_| unreachable(&format_args!("no connection within {patience:?}")))??;
        Ok(Session { connection, authorization, redaction })
    }
}
