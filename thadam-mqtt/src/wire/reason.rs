//! MQTT 5 reason codes.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u8);

macro_rules! reasons {
    ($($name:ident = $code:literal, $words:literal;)*) => {
        impl Reason {
            $(pub const $name: Self = Self($code);)*

            fn words(self) -> &'static str {
                match self.0 {
                    $($code => $words,)*
                    _ => "unknown reason",
                }
            }
        }
    };
}

reasons! {
    NORMAL = 0x00, "no error";
    UNSPECIFIED = 0x80, "unspecified error";
    MALFORMED_PACKET = 0x81, "malformed packet";
    PROTOCOL_ERROR = 0x82, "protocol error";
    IMPLEMENTATION_SPECIFIC = 0x83, "an error of the broker's own";
    UNSUPPORTED_VERSION = 0x84, "unsupported protocol version";
    BAD_CLIENT_ID = 0x85, "client id not valid";
    BAD_LOGIN = 0x86, "bad username or password";
    NOT_AUTHORISED = 0x87, "not authorised";
    UNAVAILABLE = 0x88, "server unavailable";
    BUSY = 0x89, "server busy";
    BANNED = 0x8a, "banned";
    SHUTTING_DOWN = 0x8b, "server shutting down";
    BAD_AUTHENTICATION_METHOD = 0x8c, "bad authentication method";
    KEEP_ALIVE_TIMEOUT = 0x8d, "keep-alive timeout";
    TAKEN_OVER = 0x8e, "session taken over";
    BAD_FILTER = 0x8f, "topic filter not valid";
    BAD_TOPIC = 0x90, "topic not valid";
    ID_IN_USE = 0x91, "packet id in use";
    RECEIVE_MAXIMUM_EXCEEDED = 0x93, "Receive Maximum exceeded";
    TOO_LARGE = 0x95, "packet too large";
    RATE_TOO_HIGH = 0x96, "message rate too high";
    QUOTA_EXCEEDED = 0x97, "quota exceeded";
    ADMINISTRATIVE_ACTION = 0x98, "administrative action";
    BAD_PAYLOAD = 0x99, "payload format not valid";
    NO_RETAIN = 0x9a, "retain not supported";
    NO_SUCH_QOS = 0x9b, "QoS not supported";
    USE_ANOTHER_SERVER = 0x9c, "use another server";
    MOVED = 0x9d, "server moved";
    NO_SHARED_SUBSCRIPTIONS = 0x9e, "shared subscriptions not supported";
    CONNECTION_RATE_EXCEEDED = 0x9f, "connection rate exceeded";
    CONNECTED_TOO_LONG = 0xa0, "maximum connect time";
    NO_SUBSCRIPTION_IDS = 0xa1, "subscription identifiers not supported";
    NO_WILDCARDS = 0xa2, "wildcard subscriptions not supported";
}

impl Reason {
    /// The MQTT 5 equivalent of a CONNACK code of either version.
    pub(crate) fn of_connack(code: u8) -> Self {
        match code {
            1 => Self::UNSUPPORTED_VERSION,
            2 => Self::BAD_CLIENT_ID,
            3 => Self::UNAVAILABLE,
            4 => Self::BAD_LOGIN,
            5 => Self::NOT_AUTHORISED,
            code => Self(code),
        }
    }

    pub(crate) fn is_failure(self) -> bool {
        self.0 >= 0x80
    }

    /// It speaks of the broker's state or of the connection, and not of what was sent.
    pub(crate) fn is_passing(self) -> bool {
        matches!(
            self,
            Self::UNAVAILABLE
                | Self::BUSY
                | Self::SHUTTING_DOWN
                | Self::KEEP_ALIVE_TIMEOUT
                | Self::TAKEN_OVER
                | Self::ID_IN_USE
                | Self::RECEIVE_MAXIMUM_EXCEEDED
                | Self::RATE_TOO_HIGH
                | Self::QUOTA_EXCEEDED
                | Self::ADMINISTRATIVE_ACTION
                | Self::USE_ANOTHER_SERVER
                | Self::CONNECTION_RATE_EXCEEDED
                | Self::CONNECTED_TOO_LONG
        )
    }

    /// It does not tell whether to try again.
    pub(crate) fn is_vague(self) -> bool {
        matches!(self, Self::UNSPECIFIED | Self::IMPLEMENTATION_SPECIFIC)
    }

    /// In a PUBACK, it refuses that message for good.
    pub(crate) fn refuses_message(self) -> bool {
        matches!(self, Self::NOT_AUTHORISED | Self::BAD_TOPIC | Self::TOO_LARGE | Self::BAD_PAYLOAD)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (0x{:02X})", self.words(), self.0)
    }
}
