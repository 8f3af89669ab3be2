//! The `http_listen` source.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `refusal` | Why a request is not stored, and what it is told |
//! | `access` | Who may post |
//! | `head` | The topic, the compression and the id that a request names |
//! | `body` | Reads a body, within the limits on size and time |
//! | `handler` | Takes one request to the WAL |
//! | `connection` | Serves one client, and ends it when it falls silent |

mod access;
mod body;
mod connection;
mod handler;
mod head;
mod refusal;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::listen::{Listen, ListenKeys, Server, ServerTlsConfig};
use thadam_plugin::secret::{CredentialFile, read_token};
use thadam_plugin::units::Size;
use thadam_plugin::{
    Capture, Failure, MAX_PAYLOAD_BYTES, Setup, Source, SourceConfig, async_trait,
};
use tokio::sync::mpsc;

use self::access::Access;
use self::handler::Handler;

/// How long requests wait for a full WAL. Its sinks may only be pacing the source.
const WAIT_FOR_WAL: Duration = Duration::from_secs(1);

/// Takes the body of each POST or PUT as a message, and answers once it is on disk.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpListenConfig {
    /// An IP address and a port, such as `127.0.0.1:8080`. Any but loopback needs `token_file`,
    /// `tls.client_ca` or `allow_anonymous`.
    listen: String,
    /// Turns HTTPS on.
    #[serde(default, deserialize_with = "ServerTlsConfig::if_present")]
    tls: Option<ServerTlsConfig>,
    /// A file with the bearer token that requests must carry. It is read again when it changes.
    token_file: Option<PathBuf>,
    /// Lets anyone who can reach `listen` post, with no token and no certificate.
    #[serde(default)]
    allow_anonymous: bool,
    /// A further client is answered 503.
    #[serde(default = "default_max_connections")]
    #[schemars(range(min = 1))]
    max_connections: u32,
    /// A body that is larger, once inflated, is answered 413.
    #[serde(default = "default_max_message_bytes")]
    max_message_bytes: Size,
    /// The answer to a request that is on disk, from 200 to 299.
    #[serde(default = "default_success_status")]
    #[schemars(range(min = 200, max = 299))]
    success_status: u16,
}

fn default_max_connections() -> u32 {
    2000
}

fn default_max_message_bytes() -> Size {
    Size(16 << 20)
}

fn default_success_status() -> u16 {
    StatusCode::NO_CONTENT.as_u16()
}

impl SourceConfig for HttpListenConfig {
    const KIND: &'static str = "http_listen";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let keys = ListenKeys {
            listen: &self.listen,
            tls: self.tls.as_ref(),
            max_connections: self.max_connections,
            allow_anonymous: self.allow_anonymous,
            login_key: "token_file",
            has_login: self.token_file.is_some(),
        };
        let listen = Listen::check(&keys, setup);
        let token_file = self.token_file.map(|path| setup.credential_file(&path));
        if let Some(Err(problem)) = token_file.as_ref().map(read_token) {
            setup.unusable("token_file", problem);
        }
        let limit = usize::try_from(self.max_message_bytes.0).ok();
        let limit =
            limit.filter(|bytes| (1..=MAX_PAYLOAD_BYTES).contains(bytes)).ok_or_else(|| {
                format!("`max_message_bytes` is from 1 byte to {}MiB", MAX_PAYLOAD_BYTES >> 20)
            });
        let limit = setup.checked("max_message_bytes", limit);
        let success = StatusCode::from_u16(self.success_status).ok().filter(StatusCode::is_success);
        let success = success.ok_or("`success_status` is from 200 to 299");
        let success = setup.checked("success_status", success);
        Some(Box::new(Listener {
            listen: listen?,
            token_file,
            max_message_bytes: limit?,
            success: success?,
            server: Server::giving_up_after(WAIT_FOR_WAL),
        }))
    }
}

struct Listener {
    listen: Listen,
    token_file: Option<CredentialFile>,
    max_message_bytes: usize,
    success: StatusCode,
    server: Server,
}

#[async_trait]
impl Source for Listener {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let access = Access::new(self.token_file.clone())?;
        let Self { max_message_bytes, success, .. } = *self;
        self.server.start(&self.listen, capture, async move |mut acceptor, capture| {
            let handler =
                Handler::new(capture.clone(), acceptor.log(), access, max_message_bytes, success);
            let handler = Rc::new(handler);
            // Nothing is sent: the channel closes when the last connection has ended.
            let (open, mut all_ended) = mpsc::channel::<()>(1);
            while let Some(accepted) = capture.until_stopping(acceptor.accept()).await {
                let (handler, open) = (Rc::clone(&handler), open.clone());
                tokio::task::spawn_local(async move {
                    connection::serve(accepted, &handler).await;
                    drop(open);
                });
            }
            drop((acceptor, open));
            all_ended.recv().await;
        })
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        self.server.run(capture).await
    }

    async fn close(&mut self, capture: &mut Capture) {
        self.server.close(capture).await;
    }
}
