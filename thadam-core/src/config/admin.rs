//! The `admin` section, and the token file that guards its port.

use std::net::SocketAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::host::beside;
use thadam_plugin::secret::{CredentialFile, read_token};

use super::node::Node;
use super::reader;
use super::report::{Report, Strictness};

/// A read-only HTTP port, with a live page at `/`, and `/metrics`, `/healthz`, `/readyz` and
/// `/status`. Without this section, no port is opened.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AdminSection {
    /// An IP address and a port, such as `127.0.0.1:9464`.
    listen: String,
    /// A file with the bearer token that requests must carry. Required unless `listen` is a
    /// loopback address.
    token_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Admin {
    pub listen: SocketAddr,
    pub token_file: Option<CredentialFile>,
}

pub(super) fn read(section: &mut Node, report: &mut Report) -> Option<Admin> {
    let AdminSection { listen, token_file } = reader::read::<Option<_>>(section, report)??;
    let token_file = token_file.map(|path| {
        let node = section.nearest("token_file");
        let file = CredentialFile::new(beside(&report.folder, &path), node.reference.as_deref());
        if let Err(message) = read_token(&file) {
            report.add(node, report.strictness != Strictness::Validate, message);
        }
        file
    });
    let node = section.nearest("listen");
    let Ok(listen) = listen.parse::<SocketAddr>() else {
        report.error(node, "expected an IP address and a port, such as `127.0.0.1:9464`");
        return None;
    };
    if !listen.ip().to_canonical().is_loopback() && token_file.is_none() {
        let message = "other machines can reach this address, so it needs a `token_file`; \
                       or listen on 127.0.0.1";
        report.error(node, message);
    }
    Some(Admin { listen, token_file })
}
