//! What a `url` says about the way to a broker.

use thadam_plugin::net::Address;
use url::Url;

pub(super) struct BrokerUrl {
    pub address: Address,
    pub encrypted: bool,
    /// The whole URL, if it is a WebSocket's.
    pub websocket: Option<Url>,
}

impl BrokerUrl {
    /// Its errors never quote the URL, which may hold a password. `is_restricted` rules out a
    /// WebSocket.
    pub fn parse(text: &str, is_restricted: bool) -> Result<Self, String> {
        let mut form = String::from("write mqtt://host[:1883], or mqtts://host[:8883] for TLS");
        if !is_restricted {
            form += ", or ws://host/path or wss://host/path for a WebSocket";
        }
        let url = Url::parse(text).map_err(|error| format!("not a URL ({error}): {form}"))?;
        let (encrypted, is_websocket, default_port) = match url.scheme() {
            "mqtt" => (false, false, 1883),
            "mqtts" => (true, false, 8883),
            "ws" | "wss" if is_restricted => {
                return Err(format!(
                    "`mqtt_publish` takes no WebSocket: {form}; `mqtt_forward` allows ws:// and \
                     wss://"
                ));
            }
            "ws" => (false, true, 80),
            "wss" => (true, true, 443),
            _ => return Err(format!("unsupported URL scheme: {form}")),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL cannot hold a login: use `username` and `password_file`".into());
        }
        if !is_websocket && (!matches!(url.path(), "" | "/") || url.query().is_some()) {
            return Err(format!("an MQTT URL cannot have a path or a query: {form}"));
        }
        if url.fragment().is_some() {
            return Err(format!("the URL cannot have a fragment: {form}"));
        }
        let address =
            Address::of(&url, default_port).map_err(|mistake| format!("{mistake}: {form}"))?;
        Ok(Self { address, encrypted, websocket: is_websocket.then_some(url) })
    }

    /// What a TLS 1.3 record and a WebSocket's frame add to a write.
    pub fn framing_bytes(&self) -> usize {
        let record = if self.encrypted { 22 } else { 0 };
        let frame = if self.websocket.is_some() { 8 } else { 0 };
        record + frame
    }
}
