//! The `admin` section, and the token file that guards its port.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::document::{Document, NodeId, Value};
use super::yaml::read_text;
use super::{Strictness, beside};

const LONGEST_TOKEN: usize = 8 << 10;

/// A read-only HTTP port, with `/metrics`, `/healthz`, `/readyz` and `/status`. Without this
/// section, no port is opened.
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
    pub token_file: Option<PathBuf>,
}

impl Admin {
    /// The port reads it for each request, and `validate` refuses whatever the port would.
    pub fn read_token(file: &Path) -> io::Result<String> {
        let fault = match read_text(file)?.trim_ascii() {
            "" => "it is empty",
            token if token.contains('\n') => "it has more than one line",
            token if token.len() > LONGEST_TOKEN => "it is larger than the limit of 8 KiB",
            token => return Ok(token.to_owned()),
        };
        Err(io::Error::other(fault))
    }
}

pub(super) fn read(document: &Document, root: NodeId, strictness: Strictness) -> Option<Admin> {
    let section = document.member(root, "admin")?;
    let AdminSection { listen, token_file } = document.read::<Option<_>>(section)??;
    let token_node = document.member(section, "token_file");
    let token_file = token_file.map(|file| beside(&document.folder, &file));
    if let Some((file, node)) = token_file.as_ref().zip(token_node)
        && let Err(fault) = Admin::read_token(file)
    {
        let message = format!("cannot read a token from {}: {fault}", file.display());
        document.report(node, strictness != Strictness::Validate, message);
    }
    let Ok(listen) = listen.parse::<SocketAddr>() else {
        let message = "expected an IP address and a port, such as `127.0.0.1:9464`";
        document.error(document.nearest(section, "listen"), message);
        return None;
    };
    let has_token = token_node.is_some_and(|node| !matches!(document[node].value, Value::Null));
    if !listen.ip().to_canonical().is_loopback() && !has_token {
        let message = "other machines can reach this address, so it needs a `token_file`; \
                       or listen on 127.0.0.1";
        document.error(document.nearest(section, "listen"), message);
    }
    Some(Admin { listen, token_file })
}
