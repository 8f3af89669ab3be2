//! Writes a batch: encodes it a part at a time, and sends each table's rows in one statement.

use std::ops::Range;
use std::time::{Duration, Instant};

use thadam_plugin::event::Event;
use thadam_plugin::net::Address;
use thadam_plugin::{
    Batch, Class, Events, Failure, Needs, Preview, Progress, Rejection, Search, Severity, Sink,
    async_trait,
};
use tokio_postgres::types::{ToSql, Type};

use crate::connection::Connection;
use crate::error::RequestError;
use crate::layout::Layout;
use crate::preview::preview;
use crate::rows::Rows;
use crate::server::Server;
use crate::table::prepare;
use crate::upsert::Upsert;

/// Each statement costs the server a plan and a sync, so a trickle gathers for this long. It also
/// makes a backlog's batches larger.
const GATHER_FOR: Duration = Duration::from_millis(100);

/// A part is a whole batch, unless its messages explode or grow large.
const MOST_ROWS: usize = 10_000;
const MOST_BYTES: usize = 2 << 20;

/// A batch's first rows go ahead, so that the server works while the rest is encoded. That saves a few
/// milliseconds, so it stops where even the shortest wait for an answer is long: on a far link or a slow
/// disk. One batch in so many still tries, since the first waits may have been a cold server's.
const ROWS_AHEAD: usize = 1024;
const LONG_WAIT: Duration = Duration::from_millis(6);
const TRY_AHEAD_EVERY: u64 = 16;

/// After a statement that took too long, a part has this many times fewer rows. It doubles again
/// with each statement that takes less than this fraction of the timeout.
const SHRINKING: u32 = 8;

/// Less than the second that `close` has.
const CLOSE_WITHIN: Duration = Duration::from_millis(500);

pub struct PostgresSink {
    server: Server,
    layouts: Vec<Layout>,
    session: Option<Session>,
    /// The part that is being sent, and the next. Each has the rows of each layout.
    parts: [Vec<Rows>; 2],
    /// What the last session found.
    most_rows: usize,
}

/// A connection on which every table was found to fit.
struct Session {
    connection: Connection,
    address: Address,
    /// For each layout.
    upserts: Vec<Upsert>,
    /// The least time that was spent only waiting for a statement.
    shortest_wait: Duration,
    batches: u64,
    most_rows: usize,
    timeout: Duration,
}

/// Reads a batch's open events into parts.
struct Encoder<'a> {
    events: Events<'a>,
    layouts: &'a [Layout],
    progress: &'a mut Progress,
}

impl PostgresSink {
    pub fn new(server: Server, layouts: Vec<Layout>) -> Self {
        let parts = [(); 2].map(|()| layouts.iter().map(|_| Rows::default()).collect());
        Self { server, layouts, session: None, parts, most_rows: MOST_ROWS }
    }

    async fn send_batch(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let Self { session, layouts, parts: [part, next], .. } = self;
        let session = session.as_mut().ok_or_else(|| Failure::transient("the sink is not open"))?;
        let tries = session.batches.is_multiple_of(TRY_AHEAD_EVERY);
        let goes_ahead = tries || session.shortest_wait < LONG_WAIT;
        let first_rows = if goes_ahead { ROWS_AHEAD } else { MOST_ROWS };
        session.batches += 1;
        let mut search = Search::default();
        while search.start_pass() {
            let (events, progress) = batch.events_and_progress();
            let mut encoder = Encoder { events: events.without_envelopes(), layouts, progress };
            encoder.fill(part, &session.upserts, first_rows.min(session.most_rows));
            while part.iter().any(|rows| !rows.events.is_empty()) {
                let (mut unfilled, most_rows) = (Some(&mut *next), session.most_rows);
                for (index, rows) in part.iter().enumerate() {
                    search.begin(&rows.events);
                    while let Some(range) = search.next_range() {
                        let meanwhile = |upserts: &[Upsert]| {
                            if let Some(next) = unfilled.take() {
                                encoder.fill(next, upserts, most_rows);
                            }
                        };
                        match session.send(&layouts[index], index, rows, range, meanwhile).await? {
                            None => search.accepted(encoder.progress),
                            Some(reason) => search.refused(encoder.progress, reason),
                        }
                    }
                }
                if let Some(next) = unfilled {
                    encoder.fill(next, &session.upserts, most_rows);
                }
                std::mem::swap(part, next);
            }
        }
        next.iter_mut().for_each(Rows::clear);
        search.finish(batch.progress())
    }
}

#[async_trait]
impl Sink for PostgresSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.max_wait = GATHER_FOR;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        let session = self.session.insert(Session {
            connection: Connection::open(&mut self.server).await?,
            address: self.server.url.address.clone(),
            upserts: Vec::new(),
            shortest_wait: Duration::MAX,
            batches: 0,
            most_rows: self.most_rows,
            timeout: self.server.request_timeout.0,
        });
        for layout in &self.layouts {
            let upsert = session.prepare(layout).await?;
            session.upserts.push(upsert);
        }
        // A later dataset may have added columns to the table of an earlier one.
        for (index, layout) in self.layouts.iter().enumerate() {
            if self.layouts[index + 1..].iter().any(|later| later.table == layout.table) {
                session.upserts[index] = session.prepare(layout).await?;
            }
        }
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let settled = batch.progress().settled();
        self.send_batch(batch).await.map_err(|failure| match failure.severity {
            Severity::Transient if batch.progress().settled() > settled => {
                Failure::interrupted(failure)
            }
            _ => failure,
        })
    }

    async fn idle(&mut self) -> Failure {
        let Some(session) = &mut self.session else { return std::future::pending().await };
        session.connection.keep_alive().await.failure("stay connected", &session.address)
    }

    async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            self.most_rows = session.most_rows;
            let closing = session.connection.close(&mut self.server);
            tokio::time::timeout(CLOSE_WITHIN, closing).await.ok();
        }
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        preview(&self.layouts[Layout::position(&self.layouts, event)?], event)
    }
}

impl Encoder<'_> {
    /// Leaves `part` empty once there are no more.
    fn fill(&mut self, part: &mut [Rows], upserts: &[Upsert], most_rows: usize) {
        part.iter_mut().for_each(Rows::clear);
        let (mut count, mut bytes) = (0, 0);
        while count < most_rows && bytes < MOST_BYTES {
            let Some(event) = self.events.read() else { break };
            if !self.progress.is_open(event.key) {
                continue;
            }
            let index = match Layout::position(self.layouts, &event) {
                Ok(index) => index,
                Err(reason) => {
                    self.progress.reject(Rejection::new(event.key, reason));
                    continue;
                }
            };
            let before = part[index].size();
            match part[index].push(&event, &self.layouts[index], &upserts[index]) {
                Ok(()) => count += 1,
                Err(rejection) => self.progress.reject(rejection),
            }
            bytes += part[index].size() - before;
        }
    }
}

impl Session {
    async fn prepare(&mut self, layout: &Layout) -> Result<Upsert, Failure> {
        let prepared = prepare(&mut self.connection, layout).await;
        let doing = || format!("use the table {}", layout.table);
        prepared.map_err(|error| error.failure(&doing(), &self.address))
    }

    /// Writes some rows of the layout at `index`. Gives the server's reason if it refuses them.
    async fn send(
        &mut self,
        layout: &Layout,
        index: usize,
        rows: &Rows,
        range: Range<usize>,
        meanwhile: impl FnOnce(&[Upsert]),
    ) -> Result<Option<String>, Failure> {
        let mut sent = self.execute(layout, index, rows, &range, meanwhile).await;
        if sent.as_ref().is_err_and(RequestError::is_outdated) {
            let upsert = self.prepare(layout).await?;
            if !upsert.takes_rows_of(&self.upserts[index]) {
                return Err(Failure::interrupted(format!("{} was altered", layout.table)));
            }
            self.upserts[index] = upsert;
            sent = self.execute(layout, index, rows, &range, |_| ()).await;
        }
        let Err(error) = sent else { return Ok(None) };
        if error.is_timeout() {
            self.most_rows = range.len().div_ceil(SHRINKING as usize);
        }
        // A partition for the present is the operator's to make. One for a wrong clock is not.
        let is_tables_fault = error.is_missing_partition() && !rows.has_untimely(&range);
        if error.is_refusal() && !is_tables_fault {
            return Ok(Some(format!("PostgreSQL refused the row: {}", error.reason())));
        }
        Err(error.failure(&format!("write to the table {}", layout.table), &self.address))
    }

    async fn execute(
        &mut self,
        layout: &Layout,
        index: usize,
        rows: &Rows,
        range: &Range<usize>,
        meanwhile: impl FnOnce(&[Upsert]),
    ) -> Result<(), RequestError> {
        let (upserts, began) = (&self.upserts, Instant::now());
        let Upsert { sql, signature, wires, .. } = &upserts[index];
        let arrays = rows.arrays(range, wires);
        let mut parameters: Vec<(&(dyn ToSql + Sync), _)> =
            vec![(&layout.table, Type::TEXT), (signature, Type::TEXT)];
        parameters.extend(arrays.iter().zip(wires).map(|(array, it)| (array as _, it.types().1)));
        let mut waiting_since = began;
        let meanwhile = || {
            meanwhile(upserts);
            waiting_since = Instant::now();
        };
        self.connection
            .ask_while(|client| client.execute_typed(sql, &parameters), meanwhile)
            .await?;
        self.shortest_wait = self.shortest_wait.min(waiting_since.elapsed());
        if began.elapsed() < self.timeout / SHRINKING {
            self.most_rows = (2 * self.most_rows).min(MOST_ROWS);
        }
        Ok(())
    }
}
