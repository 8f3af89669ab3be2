//! The `admin` section, and the token file that guards its port.

use std::net::SocketAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::secret::{CredentialFile, read_file};

use super::document::{Document, NodeId, Value};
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
    pub token_file: Option<CredentialFile>,
}

impl Admin {
    /// The port reads it for each request, and `validate` refuses whatever the port would.
    pub fn read_token(file: &CredentialFile) -> Result<String, String> {
        let text = String::from_utf8(read_file(file)?);
        let cause = match text.as_ref().map(|text| text.trim_start_matches('\u{feff}').trim_ascii())
        {
            Err(_) => "it is not UTF-8 text",
            Ok("") => "it is empty",
            Ok(token) if token.contains('\n') => "it has more than one line",
            Ok(token) if token.len() > LONGEST_TOKEN => "it is larger than the limit of 8 KiB",
            Ok(token) => return Ok(token.to_owned()),
        };
        Err(format!("cannot read a token from {file}: {cause}"))
    }
}

pub(super) fn read(document: &Document, root: NodeId, strictness: Strictness) -> Option<Admin> {
    let section = document.member(root, "admin")?;
    let AdminSection { listen, token_file } = document.read::<Option<_>>(section)??;
    let token_node = document.member(section, "token_file");
    let reference = token_node.and_then(|node| Some(document.references(node).pop()?.written));
    let token_file =
        token_file.map(|file| CredentialFile::new(beside(&document.folder, &file), reference));
    if let Some((file, node)) = token_file.as_ref().zip(token_node)
        && let Err(message) = Admin::read_token(file)
    {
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
