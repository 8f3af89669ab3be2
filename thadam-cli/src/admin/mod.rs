//! The admin port: read-only HTTP for probes, Prometheus and a browser.
//!
//! It has a thread of its own, and nothing that goes wrong with it stops the pipeline.

mod cached;
mod metrics;
mod page;
mod routes;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use page::Page;
use routes::Routes;
use thadam_core::config::{Admin, Pipeline, StorageConfig};
use thadam_core::runtime::Observer;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::{error, info};

/// A further client takes the place of the oldest, so that idle ones cannot keep a probe waiting.
const CONNECTIONS: usize = 32;

/// A connection has this long to send its one request and read the answer.
const CONNECTION_TIME: Duration = Duration::from_secs(5);
const REQUEST_BYTES: usize = 16 << 10;
const LISTEN_AGAIN_AFTER: Duration = Duration::from_secs(2);

pub struct Port {
    config: Admin,
    /// For where the data is, which no reload changes.
    storage: StorageConfig,
    listener: io::Result<std::net::TcpListener>,
}

impl Port {
    /// Binding comes before the pipeline starts, so that a ready pipeline refuses no probe.
    pub fn bind(pipeline: &Pipeline) -> Option<Self> {
        let (config, storage) = (pipeline.admin.clone()?, pipeline.storage.clone());
        Some(Self { listener: std::net::TcpListener::bind(config.listen), config, storage })
    }

    /// Answers requests until the process ends.
    pub fn serve(self, observer: Observer) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let thread = std::thread::Builder::new().name("admin".to_owned());
        let started = runtime.and_then(|runtime| {
            thread.spawn(move || runtime.block_on(self.keep_listening(observer)))
        });
        if let Err(error) = started {
            error!("cannot start the admin port's thread: {error}");
        }
    }

    async fn keep_listening(self, observer: Observer) {
        let Self { config, storage, mut listener } = self;
        let (listen, page) = (config.listen, Page::new(observer.clone(), storage));
        let routes = Arc::new(Routes { config, observer, page });
        loop {
            let Err(error) = accept(listener, &routes).await;
            error!(
                "the admin port cannot listen on {listen}: {error}; check `admin.listen`. \
                 The pipeline runs on, and the port is tried again"
            );
            sleep(LISTEN_AGAIN_AFTER).await;
            listener = std::net::TcpListener::bind(listen);
        }
    }
}

async fn accept(
    listener: io::Result<std::net::TcpListener>,
    routes: &Arc<Routes>,
) -> io::Result<Infallible> {
    let listener = listener?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    info!("the admin port is at http://{}", listener.local_addr()?);
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let accepted = listener.accept().await;
        connections.retain(|connection| !connection.is_finished());
        match accepted {
            Ok((stream, _)) => {
                if connections.len() == CONNECTIONS {
                    close_oldest(&mut connections).await;
                }
                connections.push_back(tokio::spawn(answer(stream, Arc::clone(routes))));
                // A request that has come is answered before a flood can push its connection out.
                tokio::task::yield_now().await;
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Most likely there is no file descriptor left, and this frees one.
            Err(_) if !connections.is_empty() => close_oldest(&mut connections).await,
            Err(error) => return Err(error),
        }
    }
}

async fn close_oldest(connections: &mut VecDeque<JoinHandle<()>>) {
    if let Some(oldest) = connections.pop_front() {
        oldest.abort();
        oldest.await.ok();
    }
}

async fn answer(stream: TcpStream, routes: Arc<Routes>) {
    let service = service_fn(|request| std::future::ready(routes.answer(&request)));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        // Hyper's date panics on a clock that reads before 1970.
        .auto_date_header(false)
        .max_buf_size(REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // What goes wrong here is the client's doing, and would only fill the log.
    timeout(CONNECTION_TIME, connection).await.ok();
}
