//! Who may ask the admin port, and what it answers.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, HOST, WWW_AUTHENTICATE};
use hyper::http::response::Builder;
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};
use thadam_core::config::Admin;
use thadam_core::plugin::secret::{bears_token, read_token};
use thadam_core::runtime::Observer;

use super::metrics;
use super::page::{self, Page};
use crate::pipeline::troubles;
use crate::terminal::write_json;

pub struct Routes {
    pub config: Admin,
    pub observer: Observer,
    pub page: Page,
}

impl Routes {
    pub fn answer<B>(&self, request: &Request<B>) -> anyhow::Result<Response<String>> {
        let (mut head, body) = match self.refusal(request) {
            Some((head, why)) => (head, why.to_owned()),
            None => self.get(request.uri().path())?,
        };
        if Page::has(request.uri().path()) {
            head = page::HEADERS.into_iter().fold(head, |head, (name, it)| head.header(name, it));
        }
        Ok(head.body(body)?)
    }

    fn refusal<B>(&self, request: &Request<B>) -> Option<(Builder, &'static str)> {
        let is_for_page = Page::has(request.uri().path());
        // A web site can point a name of its own at 127.0.0.1, and then read what answers to it.
        // Probes and scrapers may come through any name, so this holds for the page alone.
        if is_for_page && is_loopback(self.config.listen.ip()) && !names_loopback(request) {
            let why = "the page answers only to a loopback Host, such as localhost or 127.0.0.1\n";
            return Some((reply(StatusCode::FORBIDDEN), why));
        }
        Some(match self.admits(request, is_for_page) {
            None => (
                reply(StatusCode::SERVICE_UNAVAILABLE),
                "the token file cannot be used; see the log\n",
            ),
            Some(false) if is_for_page => (
                reply(StatusCode::UNAUTHORIZED).header(WWW_AUTHENTICATE, page_challenge(request)),
                "log in with any user name, and the admin token as the password\n",
            ),
            Some(false) => (
                reply(StatusCode::UNAUTHORIZED).header(WWW_AUTHENTICATE, "Bearer"),
                "send the header `Authorization: Bearer TOKEN`\n",
            ),
            Some(true) if matches!(*request.method(), Method::GET | Method::HEAD) => return None,
            Some(true) => (
                reply(StatusCode::METHOD_NOT_ALLOWED).header(ALLOW, "GET, HEAD"),
                "this port is read-only\n",
            ),
        })
    }

    fn get(&self, path: &str) -> anyhow::Result<(Builder, String)> {
        let found = |content_type| Response::builder().header(CONTENT_TYPE, content_type);
        Ok(match path {
            "/healthz" => (reply(StatusCode::OK), "alive\n".to_owned()),
            "/readyz" => match self.observer.status() {
                status if status.ready => (reply(StatusCode::OK), "ready\n".to_owned()),
                status => (
                    reply(StatusCode::SERVICE_UNAVAILABLE),
                    format!("not ready: {}\n", troubles(&status).join(", ")),
                ),
            },
            "/status" => {
                let mut json = Vec::new();
                write_json(&mut json, &self.observer.status())?;
                (found("application/json"), String::from_utf8(json)?)
            }
            "/metrics" => (found(metrics::CONTENT_TYPE), metrics::render(self.observer.status())?),
            _ => match self.page.get(path) {
                Some((content_type, body)) => (found(content_type), body),
                None => (
                    reply(StatusCode::NOT_FOUND),
                    "try /, /metrics, /healthz, /readyz or /status\n".to_owned(),
                ),
            },
        })
    }

    /// `None` if the token file cannot be used. It is read for each request, so that a token can
    /// be mended or changed without a restart.
    fn admits<B>(&self, request: &Request<B>, is_for_page: bool) -> Option<bool> {
        let Some(file) = &self.config.token_file else { return Some(true) };
        let token = read_token(file).inspect_err(|error| {
            tracing::error!("the admin port refuses every request until {file} is mended: {error}");
        });
        let token = token.ok()?;
        let Some(header) = request.headers().get(AUTHORIZATION) else { return Some(false) };
        let login = basic_as_bearer(header.as_bytes()).filter(|_| is_for_page);
        Some(bears_token(login.as_deref().unwrap_or(header.as_bytes()), &token))
    }
}

fn reply(code: StatusCode) -> Builder {
    Response::builder().status(code).header(CONTENT_TYPE, "text/plain; charset=utf-8")
}

/// `Basic` makes a browser ask for a login. An open page whose token has gone stale says so itself,
/// or each of its requests would ask again.
fn page_challenge<B>(request: &Request<B>) -> &'static str {
    if request.uri().path() == "/" || !request.headers().contains_key(AUTHORIZATION) {
        r#"Basic realm="Thadam: the password is the admin token", charset="UTF-8""#
    } else {
        "Bearer"
    }
}

/// A browser cannot open a page with a bearer token, so it gives the token as a password.
fn basic_as_bearer(authorization: &[u8]) -> Option<Vec<u8>> {
    let (scheme, login) = authorization.split_at_checked("Basic ".len())?;
    let login = BASE64_STANDARD.decode(login.trim_ascii()).ok()?;
    let password = login.splitn(2, |byte| *byte == b':').nth(1)?;
    scheme.eq_ignore_ascii_case(b"Basic ").then(|| [b"Bearer ", password].concat())
}

/// Any port will do, since a tunnel has its own.
fn names_loopback<B>(request: &Request<B>) -> bool {
    let header = request.headers().get(HOST);
    header.and_then(|it| Authority::try_from(it.as_bytes()).ok()).is_some_and(|authority| {
        let host = authority.host();
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
    })
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}
