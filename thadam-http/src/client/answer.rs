//! What a server's answer means for the events of a request.

use std::time::Duration;

use hyper::header::{AsHeaderName, CONTENT_TYPE, DATE, LOCATION, RETRY_AFTER};
use hyper::{Response, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use thadam_plugin::Failure;
use thadam_plugin::net::Address;
use url::Url;

use super::redaction::Redaction;

/// How many characters of a server's words are repeated.
const LONGEST_QUOTE: usize = 300;

/// A slip in a `Retry-After` must not stop a sink for days.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

/// An answer with the start of its body.
pub struct Answer {
    response: Response<Vec<u8>>,
    /// Who answered what, for the log and for quarantine. Empty after a success.
    said: String,
}

/// What became of a request that the server has dealt with.
pub enum Outcome {
    Accepted,
    /// For what was in it, with the reason.
    Refused(String),
    /// The URL is forbidden or is not there, with the reason.
    Denied(String),
    /// A 500, which may be the fault of the server or of an event.
    Failed(String),
}

impl Answer {
    pub fn new(response: Response<Vec<u8>>, server: &Address, redaction: &Redaction) -> Self {
        let mut answer = Self { response, said: String::new() };
        if !answer.status().is_success() {
            answer.said = format!("{server} answered {}", answer.status().as_u16());
            answer.said.extend(answer.status().canonical_reason().map(|name| format!(" {name}")));
            let words = shortened(&redaction.apply(&answer.words()));
            answer.said.extend((!words.is_empty()).then(|| format!(": {words}")));
        }
        answer
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn body(&self) -> &[u8] {
        self.response.body()
    }

    pub fn said(&self) -> &str {
        &self.said
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    pub fn is_web_page(&self) -> bool {
        self.header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"))
    }

    /// The server's clock.
    pub fn date(&self) -> Option<Timestamp> {
        parse_date(self.header(DATE)?)
    }

    /// The pause that the server asks for, if the request is one to send again.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER).filter(|_| self.may_pass())?.trim();
        let pause = text.parse().map(Duration::from_secs).ok().or_else(|| {
            // This box's clock may be wrong.
            let now = self.date().unwrap_or_else(Timestamp::now);
            Some(parse_date(text)?.duration_since(now).try_into().unwrap_or_default())
        });
        Some(pause?.min(LONGEST_PAUSE))
    }

    pub fn outcome(&self) -> Result<Outcome, Failure> {
        let said = &self.said;
        let advice = match self.status().as_u16() {
            200..300 => return Ok(Outcome::Accepted),
            400 | 409 | 413 | 414 | 422 => return Ok(Outcome::Refused(said.clone())),
            403 | 404 => return Ok(Outcome::Denied(said.clone())),
            500 => return Ok(Outcome::Failed(said.clone())),
            _ if self.may_pass() => return Err(Failure::transient(said)),
            // A login page answers 200 to anything, which would look like delivery.
            300..400 => {
                "no redirect is followed: set `url` to the final address, and check the login"
            }
            401 => "check `token_file`, or `username` and `password_file`",
            405 => "check that `url` is one that takes a POST",
            407 => "set `proxy`, with a login that it accepts",
            415 => "the server wants another format or compression",
            _ => "check `url`, and the server's log",
        };
        Err(Failure::fatal(format!("{said}; {advice}")))
    }

    fn may_pass(&self) -> bool {
        matches!(self.status().as_u16(), 408 | 425 | 429 | 500..)
    }

    fn words(&self) -> String {
        if self.status().is_redirection() {
            // Its path and query may repeat the request's.
            let url = self.header(LOCATION).and_then(|location| Url::parse(location).ok());
            let origin = url.map(|url| format!("to {}", url.origin().ascii_serialization()));
            return origin.unwrap_or_default();
        }
        if self.is_web_page() {
            return String::new();
        }
        let json: serde_json::Value = serde_json::from_slice(self.body()).unwrap_or_default();
        let only = json.as_object().filter(|members| members.len() == 1);
        match only.and_then(|members| members.values().next()?.as_str()) {
            Some(message) => message.to_owned(),
            None => String::from_utf8_lossy(self.body()).into_owned(),
        }
    }
}

/// For a sink whose every request goes to the URL that was denied.
pub fn denied(reason: &str) -> Failure {
    Failure::fatal(format!("{reason}; check that it exists, and that the login may write to it"))
}

fn parse_date(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

/// On one line. Of a long text both ends are kept, since the cause often follows a quoted line.
fn shortened(text: &str) -> String {
    let plain = |character: char| if character.is_control() { ' ' } else { character };
    let mut characters: Vec<char> = text.trim().chars().map(plain).collect();
    if characters.len() > LONGEST_QUOTE {
        characters.splice(LONGEST_QUOTE / 2..characters.len() - LONGEST_QUOTE / 2, ['…']);
    }
    characters.into_iter().collect()
}
