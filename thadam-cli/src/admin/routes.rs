//! Who may ask the admin port, and what it answers.

use hyper::header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use hyper::{Method, Request, Response, StatusCode};
use thadam_core::plugin::secret::{CredentialFile, bears_token, read_token};
use thadam_core::runtime::Observer;

use super::metrics;
use crate::pipeline::troubles;
use crate::terminal::write_json;

pub struct Routes {
    pub observer: Observer,
    pub token_file: Option<CredentialFile>,
}

impl Routes {
    pub fn answer<B>(&self, request: &Request<B>) -> anyhow::Result<Response<String>> {
        let reply = |code| {
            Response::builder().status(code).header(CONTENT_TYPE, "text/plain; charset=utf-8")
        };
        let found = |content_type| Response::builder().header(CONTENT_TYPE, content_type);
        let (head, body) = match (self.admits(request), request.uri().path()) {
            (None, _) => (
                reply(StatusCode::SERVICE_UNAVAILABLE),
                "the token file cannot be used; see the log\n".to_owned(),
            ),
            (Some(false), _) => (
                reply(StatusCode::UNAUTHORIZED).header(WWW_AUTHENTICATE, "Bearer"),
                "send the header `Authorization: Bearer TOKEN`\n".to_owned(),
            ),
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => (
                reply(StatusCode::METHOD_NOT_ALLOWED).header(ALLOW, "GET, HEAD"),
                "this port is read-only\n".to_owned(),
            ),
            (_, "/healthz") => (reply(StatusCode::OK), "alive\n".to_owned()),
            (_, "/readyz") => match self.observer.status() {
                status if status.ready => (reply(StatusCode::OK), "ready\n".to_owned()),
                status => (
                    reply(StatusCode::SERVICE_UNAVAILABLE),
                    format!("not ready: {}\n", troubles(&status).join(", ")),
                ),
            },
            (_, "/status") => {
                let mut json = Vec::new();
                write_json(&mut json, &self.observer.status())?;
                (found("application/json"), String::from_utf8(json)?)
            }
            (_, "/metrics") => {
                (found(metrics::CONTENT_TYPE), metrics::render(self.observer.status())?)
            }
            _ => (
                reply(StatusCode::NOT_FOUND),
                "try /metrics, /healthz, /readyz or /status\n".to_owned(),
            ),
        };
        Ok(head.body(body)?)
    }

    /// `None` if the token file cannot be used. It is read for each request, so that a token can
    /// be mended or changed without a restart.
    fn admits<B>(&self, request: &Request<B>) -> Option<bool> {
        let Some(file) = &self.token_file else { return Some(true) };
        let token = read_token(file).inspect_err(|error| {
            tracing::error!("the admin port refuses every request until {file} is mended: {error}");
        });
        let token = token.ok()?;
        let header = request.headers().get(AUTHORIZATION);
        Some(header.is_some_and(|header| bears_token(header.as_bytes(), &token)))
    }
}
