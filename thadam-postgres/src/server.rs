//! Where the server is, and how the sink logs in to it.

use percent_encoding::percent_decode_str;
use thadam_plugin::net::{Address, Credentials};
use thadam_plugin::units::Span;
use url::Url;

use crate::layout::check_name;

const FORM: &str = "write it as `postgres://USER@HOST[:PORT][/DATABASE]`";
const NO_PASSWORD: &str = "the URL holds a password; put that in a file, and set `password_file`";

pub struct Server {
    pub url: ServerUrl,
    pub credentials: Credentials,
    pub has_tls: bool,
    pub connect_timeout: Span,
    pub request_timeout: Span,
}

pub struct ServerUrl {
    pub address: Address,
    pub user: String,
    pub database: String,
    /// What its `sslmode` says, if it has one.
    pub wants_tls: Option<bool>,
}

impl ServerUrl {
    /// No error quotes the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        if names_a_unix_socket(text) {
            return Err(format!("the sink uses no Unix socket, so give `localhost`; {FORM}"));
        }
        let url = Url::parse(text).map_err(|error| format!("this is no URL ({error}); {FORM}"))?;
        if url.password().is_some() {
            return Err(NO_PASSWORD.to_owned());
        }
        let is_ours = matches!(url.scheme(), "postgres" | "postgresql") && url.fragment().is_none();
        if !is_ours || url.username().is_empty() {
            return Err(FORM.to_owned());
        }
        let user = decode("user", url.username())?;
        let database = match url.path().strip_prefix('/') {
            None | Some("") => user.clone(),
            Some(database) => decode("database", database)?,
        };
        Ok(Self { address: Address::of(&url, 5432)?, user, database, wants_tls: wants_tls(&url)? })
    }
}

/// In the ways that `psql` takes.
fn names_a_unix_socket(url: &str) -> bool {
    let url = url.to_ascii_lowercase();
    [":///", "@/", "//%2f", "@%2f", "host=/", "host=%2f"].iter().any(|sign| url.contains(sign))
}

fn decode(what: &str, encoded: &str) -> Result<String, String> {
    let name = percent_decode_str(encoded).decode_utf8();
    let name = name.map_err(|_| format!("the name of the {what} is not UTF-8"))?;
    check_name(&name).map_err(|problem| format!("the name of the {what} {problem}"))?;
    Ok(name.into_owned())
}

/// Hosted databases hand out URLs that end in `?sslmode=require`.
fn wants_tls(url: &Url) -> Result<Option<bool>, &'static str> {
    let mut wanted = None;
    for (key, value) in url.query_pairs() {
        wanted = Some(match (&*key, &*value) {
            ("sslmode", "require" | "verify-ca" | "verify-full") => true,
            ("sslmode", "disable") => false,
            ("sslmode", _) => {
                return Err("`sslmode` must be `disable`, `require`, `verify-ca` or `verify-full`");
            }
            ("password", _) => return Err(NO_PASSWORD),
            _ => return Err("the URL takes no parameter but `sslmode`; certificates go in `tls`"),
        });
    }
    Ok(wanted)
}
