//! Who may post.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::{AUTHORIZATION, HeaderMap, ORIGIN};
use thadam_plugin::Failure;
use thadam_plugin::listen::Reloaded;
use thadam_plugin::secret::{CredentialFile, bears_token, read_token};
use tokio::time::Instant;

use super::refusal::Refusal;

/// Requests that come this close together share one look at the token's file.
const LOOK_EVERY: Duration = Duration::from_millis(1);

pub struct Access(Option<Token>);

struct Token {
    file: Reloaded<String>,
    value: Arc<String>,
    next_look: Instant,
}

impl Access {
    pub fn new(token_file: Option<CredentialFile>) -> Result<Self, Failure> {
        let Some(path) = token_file else { return Ok(Self(None)) };
        let mut file = Reloaded::new(vec![path.clone()], move || read_token(&path))?;
        Ok(Self(Some(Token { value: file.current(), file, next_look: Instant::now() })))
    }

    pub fn check(&mut self, headers: &HeaderMap, now: Instant) -> Result<(), Refusal> {
        let Some(token) = &mut self.0 else {
            // Any page may have its browser post to loopback, with the user's client certificate
            // too. A browser gives every POST and PUT an `Origin`, which no page can remove.
            return if headers.contains_key(ORIGIN) { Err(Refusal::FromBrowser) } else { Ok(()) };
        };
        if now >= token.next_look {
            token.value = token.file.current();
            token.next_look = now + LOOK_EVERY;
        }
        match headers.get(AUTHORIZATION) {
            Some(header) if bears_token(header.as_bytes(), &token.value) => Ok(()),
            _ => Err(Refusal::WrongToken),
        }
    }
}
