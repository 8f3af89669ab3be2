//! One client event, read from the broker's JSON.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, Serialize)]
pub struct ClientEvent<'a> {
    pub time: Timestamp,
    #[serde(borrow)]
    pub change: Change<'a>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change<'a> {
    /// `started`, or our own `gap`: nothing that was known still holds.
    StartOver,
    Client {
        #[serde(borrow)]
        id: Cow<'a, str>,
        username: Option<Cow<'a, str>>,
        action: Action<'a>,
    },
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action<'a> {
    Connected { resumed: bool },
    Disconnected { reason: u8 },
    Subscribed { filter: Cow<'a, str>, qos: u8 },
    Unsubscribed { filter: Cow<'a, str> },
}

/// The members stay unread until the kind is known, since a newer kind may give them other types.
#[derive(Deserialize)]
struct Members<'a> {
    #[serde(borrow)]
    event: Member<'a>,
    time: Member<'a>,
    clientid: Member<'a>,
    username: Member<'a>,
    resumed: Member<'a>,
    reason: Member<'a>,
    filter: Member<'a>,
    qos: Member<'a>,
}

type Member<'a> = Option<&'a serde_json::value::RawValue>;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> ClientEvent<'a> {
    /// `None` for a kind that says nothing about who is connected or what they listen on.
    pub fn parse(payload: &'a [u8]) -> Result<Option<Self>, String> {
        Self::read(payload).map_err(|problem| format!("not a valid client event: {problem}"))
    }

    fn read(payload: &'a [u8]) -> Result<Option<Self>, String> {
        if !payload.trim_ascii_start().starts_with(b"{") {
            return Err("it is not a JSON object".to_owned());
        }
        let members: Members<'a> =
            serde_json::from_slice(payload).map_err(|error| error.to_string())?;
        let filter = || text(members.filter, "filter");
        let action = match &*text(members.event, "event")? {
            "started" | "gap" => None,
            "connected" => Some(Action::Connected {
                resumed: value(members.resumed, "resumed", "true or false", Some)?,
            }),
            "disconnected" => Some(Action::Disconnected {
                reason: value(members.reason, "reason", "a number from 0 to 255", Some)?,
            }),
            "subscribed" => Some(Action::Subscribed {
                filter: filter()?,
                qos: value(members.qos, "qos", "0, 1 or 2", |qos: u8| (qos <= 2).then_some(qos))?,
            }),
            "unsubscribed" => Some(Action::Unsubscribed { filter: filter()? }),
            _ => return Ok(None),
        };
        let time = value(members.time, "time", "milliseconds since 1970", |milliseconds| {
            Timestamp::from_millisecond(milliseconds).ok()
        })?;
        let change = match action {
            None => Change::StartOver,
            Some(action) => Change::Client {
                id: text(members.clientid, "clientid")?,
                username: members.username.map(|name| text(Some(name), "username")).transpose()?,
                action,
            },
        };
        Ok(Some(Self { time, change }))
    }
}

fn text<'a>(member: Member<'a>, name: &str) -> Result<Cow<'a, str>, String> {
    value(member, name, "text", |Text(text)| Some(text))
}

fn value<'a, T: Deserialize<'a>, U>(
    member: Member<'a>,
    name: &str,
    expected: &str,
    convert: impl FnOnce(T) -> Option<U>,
) -> Result<U, String> {
    let json = member.ok_or_else(|| format!("it has no `{name}`"))?.get();
    let converted = serde_json::from_str(json).ok().and_then(convert);
    converted.ok_or_else(|| format!("`{name}` is {json:.80}, and must be {expected}"))
}
