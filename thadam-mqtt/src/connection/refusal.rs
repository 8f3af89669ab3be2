//! What to tell an operator when a broker does not accept a connection.

use thadam_plugin::Failure;
use thadam_plugin::net::{Address, Proxy, explain_tls_error};

use super::link::Lost;
use crate::wire::{Reason, Remarks, Version};

/// For a CONNACK that refuses.
pub(super) fn explain_refusal(
    broker: &Address,
    version: Version,
    reason: Reason,
    remarks: &Remarks,
) -> Failure {
    let message = format!("{broker} refused the connection: {reason}{remarks}");
    let advice = match reason {
        _ if reason.is_passing() || reason.is_vague() => return Failure::transient(message),
        Reason::BAD_LOGIN | Reason::NOT_AUTHORISED => {
            "check `username` and `password_file`, or the client certificate"
        }
        // MQTT 3.1.1 has no code for the keep-alive, so Mosquitto uses this one.
        Reason::BAD_CLIENT_ID if version == Version::V311 => {
            "choose a `client_id` that it allows, and a `keep_alive` within its limit \
             (Mosquitto's `max_keepalive`)"
        }
        Reason::BAD_CLIENT_ID => "choose a `client_id` that it allows",
        Reason::UNSUPPORTED_VERSION => "set `protocol` to `auto`, or to a version that it speaks",
        Reason::MOVED => "set `url` to its new address",
        _ => "the broker's log should say more",
    };
    Failure::fatal(format!("{message}; {advice}"))
}

/// For a connection that ended, or was never made, before any CONNACK.
pub(super) fn explain_no_answer(broker: &Address, proxy: Option<&Proxy>, lost: &Lost) -> Failure {
    if let Lost::Io(error) = lost
        && let Some(failure) = explain_tls_error(error, broker)
    {
        return failure;
    }
    let advice = match lost {
        Lost::Closed => {
            "if the broker is up, check whether this port wants mqtts://, a WebSocket, a client \
             certificate, or `protocol: v311`"
        }
        Lost::Disconnected(..) => "the broker's log should say more",
        Lost::Malformed(_) => "check that `url` names an MQTT port, with mqtts:// for TLS",
        _ => "check `url`, the network, and that the broker is running",
    };
    let route = proxy.map(|proxy| format!(" through the proxy {}", proxy.address()));
    let route = route.unwrap_or_default();
    Failure::transient(format!("cannot connect to {broker}{route}: {lost}; {advice}"))
}
