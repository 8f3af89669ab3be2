//! Polls the units of one bus in turn, and stores each poll as a message.

use std::pin::pin;
use std::time::{Duration, Instant};

use thadam_plugin::message::Message;
use thadam_plugin::{Capture, Failure, Monitor, Source, async_trait};
use tokio::time::{sleep_until, timeout_at};

use crate::client::Client;
use crate::protocol::{Schedule, Unit};
use crate::record::stored;
use crate::report::Report;

/// A round is synced when it ends, and on the way if it takes longer than this.
const COMMIT_AFTER: Duration = Duration::from_millis(100);

pub struct ModbusSource {
    client: Client,
    units: Vec<Unit>,
    /// One for each unit.
    topics: Vec<String>,
    schedule: Schedule,
    message: Vec<u8>,
    report: Report,
    monitor: Monitor,
}

impl ModbusSource {
    pub fn new(
        client: Client,
        units: Vec<(String, Unit)>,
        every: Duration,
        monitor: Monitor,
    ) -> Self {
        let (topics, units) = units.into_iter().unzip();
        let (schedule, report) = (Schedule::new(every), Report::new(monitor.clone()));
        Self { client, units, topics, schedule, message: Vec::new(), report, monitor }
    }

    /// If the link fails, the units that are left get a poll with no values, so that their events say so.
    async fn round(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let mut committed = Instant::now();
        let skipped_rounds = self.schedule.begin_round(committed);
        let mut skipped = self.polls_in(skipped_rounds);
        let resting = self.units.iter().filter(|unit| unit.takes_rests()).count();
        let alive = self.units.iter().filter(|unit| !unit.is_dead()).count();
        let mut link = Ok(());
        for index in 0..self.units.len() {
            let unit = &mut self.units[index];
            if !unit.begin_poll(Instant::now()) {
                skipped += 1;
                continue;
            }
            stored::begin(unit.number(), &mut self.message);
            if link.is_ok() {
                let others_resting = resting - usize::from(unit.takes_rests());
                let others_alive = alive > usize::from(!unit.is_dead());
                link = poll(unit, &mut self.client, &mut self.message, &self.monitor).await;
                unit.end_poll(Instant::now(), others_resting as u32, others_alive);
            }
            capture.push(Message::new(&self.topics[index], &self.message));
            // This tells the capture that time will pass, so that the next poll gets a time of its own.
            drop(capture.due());
            if capture.is_full() || committed.elapsed() >= COMMIT_AFTER {
                self.commit(capture).await;
                committed = Instant::now();
            }
        }
        self.monitor.count("skipped_polls", skipped);
        self.report.update(&self.units);
        self.commit(capture).await;
        link
    }

    /// A device keeps no history, so each poll that falls into the wait is lost.
    async fn commit(&mut self, capture: &mut Capture) {
        let mut commit = pin!(capture.commit());
        let mut since = Instant::now();
        loop {
            let first_miss = self.schedule.first_miss(since);
            let is_done = timeout_at(first_miss.into(), &mut commit).await.is_ok();
            let rounds = self.schedule.miss(&mut since, Instant::now());
            if rounds > 0 {
                self.monitor.count_loss("missed_polls", self.polls_in(rounds));
            }
            if is_done {
                return;
            }
        }
    }

    fn polls_in(&self, rounds: u32) -> u64 {
        u64::from(rounds) * self.units.len() as u64
    }
}

/// Adds to `message` what the unit gives.
async fn poll(
    unit: &mut Unit,
    client: &mut Client,
    message: &mut Vec<u8>,
    monitor: &Monitor,
) -> Result<(), Failure> {
    while let Some(request) = unit.next_request() {
        let began = Instant::now();
        let reply = client.read(request).await?;
        match reply {
            Ok(data) => stored::add(request.block, data, message),
            Err(_) => monitor.count("failed_requests", 1),
        }
        unit.request_ended(reply.err(), began.elapsed());
    }
    Ok(())
}

#[async_trait]
impl Source for ModbusSource {
    async fn open(&mut self, _: &mut Capture) -> Result<(), Failure> {
        self.client.open().await
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        loop {
            sleep_until(self.schedule.due(Instant::now()).into()).await;
            self.round(capture).await?;
        }
    }

    async fn close(&mut self, capture: &mut Capture) {
        self.client.close();
        capture.commit_beyond_budget().await;
    }

    /// Takes a stored poll, or registers written as JSON.
    fn preview(&self, file: &[u8], each: &mut dyn FnMut(Message<'_>)) -> Result<bool, Failure> {
        let is_json = file.trim_ascii_start().starts_with(b"{");
        let made = is_json.then(|| stored::from_json(file)).transpose().map_err(Failure::fatal)?;
        let topic = self.topics.first().map_or("", String::as_str);
        each(Message::new(topic, made.as_deref().unwrap_or(file)));
        Ok(true)
    }
}
