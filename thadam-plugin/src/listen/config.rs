//! The keys that every listener has, and the rule on who may connect.

use std::net::SocketAddr;

use super::tls::{ServerTls, ServerTlsConfig};
use crate::monitor::Monitor;
use crate::setup::Setup;

/// A listener's keys of these names, as its config has them.
pub struct ListenKeys<'a> {
    pub listen: &'a str,
    pub tls: Option<&'a ServerTlsConfig>,
    pub max_connections: u32,
    pub allow_anonymous: bool,
    /// The key that makes clients log in, such as `password_file`.
    pub login_key: &'static str,
    /// Whether that key is set.
    pub has_login: bool,
}

/// Where and how a listener accepts connections.
pub struct Listen {
    pub(super) address: SocketAddr,
    pub(super) tls: Option<ServerTls>,
    pub(super) max_connections: usize,
    pub(super) monitor: Monitor,
}

impl Listen {
    /// Any address but loopback needs a login, client certificates, or `allow_anonymous`.
    pub fn check(keys: &ListenKeys<'_>, setup: &mut Setup<'_>) -> Option<Self> {
        let tls = keys.tls.map(|tls| ServerTls::check(tls, setup));
        if keys.max_connections == 0 {
            setup.error("max_connections", "`max_connections` must be at least 1");
        }
        let address = keys.listen.replacen("localhost:", "127.0.0.1:", 1).parse::<SocketAddr>();
        let address = address.map_err(|_| {
            "`listen` takes an IP address and a port: `127.0.0.1:PORT` for this box alone, or \
             `0.0.0.0:PORT` for every network"
        });
        let address = setup.checked("listen", address)?;
        if address.port() != 0 {
            setup.listens("listen", address);
        }

        let is_guarded = keys.has_login || tls.as_ref().is_some_and(ServerTls::checks_clients);
        if !address.ip().to_canonical().is_loopback() && !is_guarded && !keys.allow_anonymous {
            let login_key = keys.login_key;
            let message = format!(
                "anyone who can reach {address} could send data: set `{login_key}` or \
                 `tls.client_ca`, or accept that with `allow_anonymous: true`"
            );
            setup.error("listen", message);
            return None;
        }
        let max_connections = keys.max_connections as usize;
        Some(Self { address, tls, max_connections, monitor: setup.monitor() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
