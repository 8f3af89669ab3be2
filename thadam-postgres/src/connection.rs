//! One connection: logging in, and waiting for an answer for as long as anything moves.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use thadam_plugin::Failure;
use thadam_plugin::net::{Address, Secrets, Stream, dial, explain_tls_error, unconfirmed_bytes};
use thadam_plugin::units::Span;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{Client, Config, Error, NoTls};

use crate::error::RequestError;
use crate::server::Server;

/// The message that asks a server to start TLS: its length, and its code.
const SSL_REQUEST: [u32; 2] = [8, 80_877_103];

/// How often a wait looks for progress within one `request_timeout`.
const LOOKS: u32 = 8;

/// Keeps the path through a NAT open, and shows a dead link before there is a batch for it.
const PING_AFTER: Duration = Duration::from_secs(60);

pub struct Connection {
    client: Client,
    /// Does the reading and writing, and only while it is polled.
    driver: Fuse<tokio_postgres::Connection<Stream, NoTlsStream>>,
    /// The driver's socket once more, to see its bytes leave.
    socket: OwnedFd,
    request_timeout: Span,
    /// A request was given up, and the server may still be at it.
    is_busy: bool,
}

impl Connection {
    pub async fn open(server: &mut Server) -> Result<Self, Failure> {
        let secrets = server.credentials.load()?;
        let (address, limit) = (&server.url.address, server.connect_timeout);
        timeout(limit.0, Self::log_in(server, &secrets)).await.map_err(|_| {
            Failure::transient(format!("cannot reach {address}: no answer within {limit}"))
        })?
    }

    async fn log_in(server: &Server, secrets: &Secrets) -> Result<Self, Failure> {
        let address = &server.url.address;
        let stream = connect(server, secrets).await?;
        let socket = stream.socket().as_fd().try_clone_to_owned();
        let socket = socket.map_err(|error| unreachable_server(&error, address))?;
        let mut config = Config::new();
        config.user(&server.url.user).dbname(&server.url.database).application_name("thadam");
        if let Some(password) = secrets.password() {
            config.password(password);
        }
        // TLS, if there is any, is already below the stream.
        let logged_in = config.ssl_mode(SslMode::Disable).connect_raw(stream, NoTls).await;
        let (client, driver) =
            logged_in.map_err(|error| RequestError::Client(error).failure("log in", address))?;
        let request_timeout = server.request_timeout;
        Ok(Self { client, driver: driver.fuse(), socket, request_timeout, is_busy: false })
    }

    /// Makes a request, and waits for its answer.
    pub async fn ask<'a, T, F: Future<Output = Result<T, Error>>>(
        &'a mut self,
        request: impl FnOnce(&'a Client) -> F,
    ) -> Result<T, RequestError> {
        self.ask_while(request, || ()).await
    }

    /// As [`ask`](Self::ask), and calls `meanwhile` once the request is on its way.
    pub async fn ask_while<'a, T, F: Future<Output = Result<T, Error>>>(
        &'a mut self,
        request: impl FnOnce(&'a Client) -> F,
        meanwhile: impl FnOnce(),
    ) -> Result<T, RequestError> {
        let Self { client, driver, socket, request_timeout, is_busy } = self;
        let mut request = pin!(request(client));
        *is_busy = true;
        let answer = tokio::select! {
            biased;
            answer = &mut request => answer,
            // The server's last words say more than that it hung up.
            Err(error) = driver => match (&mut request).now_or_never() {
                Some(Err(answer)) if answer.as_db_error().is_some() => Err(answer),
                Some(Ok(answer)) => Ok(answer),
                _ => Err(error),
            },
            () = async { meanwhile(); stall(socket, request_timeout.0).await } => {
                return Err(RequestError::Silence(*request_timeout));
            }
        };
        *is_busy = false;
        answer.map_err(RequestError::Client)
    }

    /// Returns once the connection is lost. It is cancel-safe.
    pub async fn keep_alive(&mut self) -> RequestError {
        loop {
            if let Ok(Err(error)) = timeout(PING_AFTER, &mut self.driver).await {
                return RequestError::Client(error);
            }
            if let Err(error) = self.ask(|client| client.batch_execute("SELECT")).await {
                return error;
            }
        }
    }

    /// Says goodbye, or cancels a statement that was given up. One that waits for a lock would
    /// not notice a hang-up, and each retry would take another of the server's connections.
    pub async fn close(self, server: &mut Server) {
        let Self { client, driver, is_busy, .. } = self;
        if !is_busy {
            drop(client);
            driver.await.ok();
        } else if let Ok(secrets) = server.credentials.load()
            && let Ok(stream) = connect(server, &secrets).await
        {
            client.cancel_token().cancel_query_raw(stream, NoTls).await.ok();
        }
    }
}

/// Returns once no byte has left the socket for `limit`.
async fn stall(socket: &OwnedFd, limit: Duration) {
    let (mut waiting, mut still_looks) = (unconfirmed_bytes(socket), 0);
    while still_looks < LOOKS {
        sleep(limit / LOOKS).await;
        let before = std::mem::replace(&mut waiting, unconfirmed_bytes(socket));
        still_looks = if waiting == before { still_looks + 1 } else { 0 };
    }
}

async fn connect(server: &Server, secrets: &Secrets) -> Result<Stream, Failure> {
    let address = &server.url.address;
    let failed = |error| unreachable_server(&error, address);
    let mut socket = dial(address).await.map_err(failed)?;
    if server.has_tls {
        socket.write_all(SSL_REQUEST.map(u32::to_be_bytes).as_flattened()).await.map_err(failed)?;
        match socket.read_u8().await.map_err(failed)? {
            b'S' => {}
            b'N' => {
                return Err(Failure::fatal(format!(
                    "{address} offers no TLS; set `ssl = on` there, or remove `tls` and `sslmode`"
                )));
            }
            _ => {
                return Err(Failure::transient(format!(
                    "{address} did not answer the request for TLS as PostgreSQL does; check the port"
                )));
            }
        }
    }
    secrets.secure(socket).await.map_err(failed)
}

fn unreachable_server(error: &io::Error, address: &Address) -> Failure {
    explain_tls_error(error, address)
        .unwrap_or_else(|| Failure::transient(format!("cannot reach {address}: {error}")))
}
