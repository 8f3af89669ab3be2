//! The program under test, between a feeder and its collectors.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use thadam_loopback::Port;

use crate::collector::Collector;
use crate::devices::Devices;
use crate::feeder::Feeder;
use crate::figures::Figures;
use crate::link::Link;
use crate::load::{Load, mosquitto};
use crate::process::Process;
use crate::readings::Readings;

pub struct Fixture {
    pub subject: Process,
    pub feeder: Arc<Feeder>,
    pub collectors: Vec<Arc<Collector>>,
    readings: Arc<Readings>,
    /// Where the subject listens, if the load has a listener.
    listening: Port,
    thadam: PathBuf,
    load: Load,
    command: Command,
    _brokers: Vec<Process>,
    folder: TempDir,
}

/// What the feeder and the collectors need to serve a connection.
#[derive(Clone)]
struct Peers {
    load: Load,
    readings: Arc<Readings>,
    tls: Option<Arc<rustls::ServerConfig>>,
}

impl Fixture {
    /// Returns once the subject has subscribed, or listens. With `uplink_down`, the collectors hang
    /// up on it.
    pub fn new(thadam: &Path, load: &Load, uplink_down: bool) -> Result<Self> {
        let folder = TempDir::new()?;
        let log = folder.path().join("log");
        let tls = load.tls.then(|| tls_server(folder.path())).transpose()?;
        let (readings, listening) = (Arc::new(Readings::new(load)?), Port::reserve()?);
        let peers = Peers { load: load.clone(), readings: Arc::clone(&readings), tls };
        let feeder = Arc::new(Feeder::default());
        let collectors: Vec<Arc<Collector>> = (0..load.sinks).map(|_| Arc::default()).collect();
        collectors.iter().for_each(|collector| collector.down.store(uplink_down, SeqCst));

        let mut brokers = Vec::new();
        let (source, sinks) = if load.real_brokers {
            let reserved = [Port::reserve()?, Port::reserve()?];
            let [source, sink] = reserved.each_ref().map(|port| port.address().port());
            for port in [source, sink] {
                let broker = Process::start(&mut mosquitto(folder.path(), port, "")?, &log)?;
                broker.wait_to_listen(([127, 0, 0, 1], port).into())?;
                brokers.push(broker);
            }
            peers.clone().dial(source, Arc::clone(&feeder), sink, Arc::clone(&collectors[0]))?;
            (source, vec![sink])
        } else {
            let sinks =
                collectors.iter().map(|collector| peers.clone().collect(Arc::clone(collector)));
            let source = match load.listener {
                Some(_) => listening.address().port(),
                None => peers.clone().feed(Arc::clone(&feeder))?,
            };
            (source, sinks.collect::<Result<_>>()?)
        };

        let mut command = load.command(thadam, folder.path(), source, &sinks)?;
        let subject = Process::start(&mut command, &log)?;
        match load.listener {
            Some(_) => subject.wait_to_listen(listening.address())?,
            None => subject.wait_for("the start", 1, || feeder.subscribed.load(SeqCst).into())?,
        }
        // A real broker does not tell us when the subject has subscribed, nor a sink when it is open.
        sleep(Duration::from_millis(if load.real_brokers { 1500 } else { 300 }));
        Ok(Self {
            subject,
            feeder,
            collectors,
            readings,
            listening,
            thadam: thadam.to_owned(),
            load: load.clone(),
            command,
            _brokers: brokers,
            folder,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Sends the load, and returns how many readings that was.
    pub fn feed(&self) -> u64 {
        let began = Instant::now();
        self.feeder.limit.store(self.load.count, SeqCst);
        while self.feeder.sent.load(SeqCst) < self.load.count
            && began.elapsed() < self.load.duration
        {
            sleep(Duration::from_millis(10));
        }
        self.stop_feeding()
    }

    /// Connects a device for each of the load's topics.
    pub fn devices(&self) -> Result<Devices> {
        Devices::connect(self.listening.address(), &self.load, &self.readings)
    }

    pub fn stop_feeding(&self) -> u64 {
        self.feeder.limit.store(0, SeqCst);
        // The feeder may be in the middle of a write.
        sleep(Duration::from_millis(20));
        self.feeder.sent.load(SeqCst)
    }

    pub fn set_uplink(&self, up: bool) {
        self.collectors.iter().for_each(|collector| collector.down.store(!up, SeqCst));
    }

    /// How many deliveries were repeats.
    pub fn duplicates(&self) -> u64 {
        self.collectors.iter().map(|collector| collector.arrivals().duplicates).sum()
    }

    pub fn restart(&mut self) -> Result<()> {
        self.subject.kill();
        let log = self.path("log");
        self.subject = Process::start(&mut self.command, &log)?;
        Ok(())
    }

    /// Times a command on the subject's config, which must end with the exit code `expected`.
    pub fn time(&self, words: &[&str], expected: i32) -> Result<Duration> {
        let mut command = Command::new(&self.thadam);
        command.args(words).arg(self.path("pipeline.yaml"));
        Ok(Process::run(&mut command, &self.path("commands"), &[expected])?.elapsed)
    }

    /// Edits the subject's config, and times its reload.
    pub fn reload(&self, edit: impl FnOnce(&mut Value)) -> Result<Duration> {
        let path = self.path("pipeline.yaml");
        let mut config = serde_json::from_slice(&std::fs::read(&path)?)?;
        edit(&mut config);
        std::fs::write(&path, config.to_string())?;
        self.time(&["reload"], 0)
    }

    /// Waits until every collector has every reading that was sent, intact and in order.
    /// Returns how many that is, and when the last arrived.
    pub fn drain(&self) -> Result<(u64, Instant)> {
        let delivered = || {
            self.collectors
                .iter()
                .map(|collector| collector.arrivals().delivered)
                .min()
                .unwrap_or(0)
        };
        while delivered() < self.feeder.sent.load(SeqCst) {
            self.subject.wait_for("delivery", self.feeder.sent.load(SeqCst), delivered)?;
        }
        let wrong: u64 = self.collectors.iter().map(|collector| collector.arrivals().wrong).sum();
        ensure!(wrong == 0, "{wrong} deliveries were altered or out of order");
        ensure!(
            self.feeder.misordered_acks.load(SeqCst) == 0,
            "acknowledgements came out of order"
        );
        let last = self.collectors.iter().filter_map(|collector| collector.arrivals().last).max();
        Ok((delivered(), last.unwrap_or_else(Instant::now)))
    }

    /// Measures from the first reading that `feed` sends to the last one delivered.
    pub fn measure_flow(&self, feed: impl FnOnce() -> Result<()>) -> Result<Figures> {
        let subject = &self.subject;
        let (began, cpu, written) = (Instant::now(), subject.cpu()?, subject.written_bytes()?);
        feed()?;
        let (events, ended) = self.drain_exactly_once()?;
        Ok(Figures::of_flow(events, ended - began, subject.cpu()? - cpu, subject.peak_mib()?)
            .with("B written/event", (subject.written_bytes()? - written) as f64 / events as f64)
            .with_percentiles(["ms p50", "ms p99"], &mut self.collectors[0].arrivals().latencies))
    }

    /// Measures while nothing is sent.
    pub fn measure_idling(&self) -> Result<Figures> {
        const WATCHED: Duration = Duration::from_secs(30);
        let subject = &self.subject;
        let (cpu, written) = (subject.cpu()?, subject.written_bytes()?);
        sleep(WATCHED);
        Ok(Figures::default()
            .with("% of a core", 100.0 * (subject.cpu()? - cpu).div_duration_f64(WATCHED))
            .with("MiB peak", subject.peak_mib()?)
            .with("B written", (subject.written_bytes()? - written) as f64))
    }

    /// As [`drain`](Self::drain), for a run that had no cause to repeat anything.
    pub fn drain_exactly_once(&self) -> Result<(u64, Instant)> {
        let drained = self.drain()?;
        ensure!(self.duplicates() == 0, "{} deliveries were repeats", self.duplicates());
        Ok(drained)
    }
}

impl Peers {
    fn feed(self, feeder: Arc<Feeder>) -> Result<u16> {
        listen(move |socket| {
            let link = Link::accept(socket, self.tls.as_ref(), feeder.subscribed.load(SeqCst))?;
            feeder.serve(link, &self.load, &self.readings)
        })
    }

    fn collect(self, collector: Arc<Collector>) -> Result<u16> {
        listen(move |socket| match collector.down.load(SeqCst) {
            true => Ok(()),
            false => collector.serve(
                Link::accept(socket, self.tls.as_ref(), false)?,
                &self.load,
                &self.readings,
            ),
        })
    }

    fn dial(
        self,
        source: u16,
        feeder: Arc<Feeder>,
        sink: u16,
        collector: Arc<Collector>,
    ) -> Result<()> {
        let (publisher, subscriber) =
            (Link::dial(source, "feeder", None)?, Link::dial(sink, "collector", Some("#"))?);
        feeder.subscribed.store(true, SeqCst);
        let other = self.clone();
        spawn(move || feeder.serve(publisher, &other.load, &other.readings));
        spawn(move || collector.serve(subscriber, &self.load, &self.readings));
        Ok(())
    }
}

/// Serves one connection at a time. Each ends in an error when its client goes.
fn listen(serve: impl Fn(TcpStream) -> std::io::Result<()> + Send + 'static) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    spawn(move || listener.incoming().flatten().for_each(|socket| drop(serve(socket))));
    Ok(port)
}

#[expect(deprecated, reason = "ring, which Thadam uses, has no post-quantum key exchange")]
fn tls_server(folder: &Path) -> Result<Arc<rustls::ServerConfig>> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    std::fs::write(folder.join("ca.pem"), made.cert.pem())?;
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let builder = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    )
    .with_safe_default_protocol_versions()?
    .with_no_client_auth();
    Ok(Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], key.into())?))
}
