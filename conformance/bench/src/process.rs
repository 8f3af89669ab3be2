//! A program under test, and what Linux says it has used.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// The unit of times in `/proc`, on every Linux.
const TICK: Duration = Duration::from_millis(10);

/// Killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

/// What a program used from its start to its exit.
pub struct Cost {
    pub elapsed: Duration,
    pub cpu: Duration,
    pub peak_mib: f64,
}

impl Process {
    /// Its output is appended to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        let program = command.get_program().display();
        Ok(Self {
            child: child.with_context(|| format!("cannot start {program}; is it installed?"))?,
            log: log.to_owned(),
        })
    }

    /// Runs a command that ends by itself, with one of the exit codes `expected`.
    pub fn run(command: &mut Command, log: &Path, expected: &[i32]) -> Result<Cost> {
        let children_cpu = || cpu_of("/proc/self/stat".as_ref(), 13);
        let (began, cpu_before) = (Instant::now(), children_cpu()?);
        let mut process = Self::start(command, log)?;
        let mut peak_mib = 0.0;
        let status = loop {
            peak_mib = process.peak_mib().unwrap_or(peak_mib);
            match process.child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        };
        let as_expected = status.code().is_some_and(|code| expected.contains(&code));
        ensure!(as_expected, "{command:?} ended with {status}:\n{}", process.log_tail());
        Ok(Cost { elapsed: began.elapsed(), cpu: children_cpu()? - cpu_before, peak_mib })
    }

    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }

    /// Waits until `progress` reaches `goal`, for as long as it keeps rising.
    pub fn wait_for(&self, what: &str, goal: u64, progress: impl Fn() -> u64) -> Result<()> {
        let (mut reached, mut rose) = (progress(), Instant::now());
        while reached < goal {
            std::thread::sleep(Duration::from_millis(2));
            match progress() {
                more if more > reached => (reached, rose) = (more, Instant::now()),
                _ if rose.elapsed() > Duration::from_secs(30) => {
                    bail!("{what} stopped at {reached} of {goal}:\n{}", self.log_tail())
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn wait_to_listen(&self, address: SocketAddr) -> Result<()> {
        self.wait_for("the start", 1, || TcpStream::connect(address).is_ok().into())
    }

    pub fn cpu(&self) -> Result<Duration> {
        cpu_of(&self.proc("stat"), 11)
    }

    pub fn peak_mib(&self) -> Result<f64> {
        Ok(self.figure("status", "VmHWM:")? as f64 / 1024.0)
    }

    pub fn written_bytes(&self) -> Result<u64> {
        self.figure("io", "write_bytes:")
    }

    pub fn threads(&self) -> Result<u64> {
        self.figure("status", "Threads:")
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(self.proc("fd"))?.count())
    }

    fn figure(&self, file: &str, key: &str) -> Result<u64> {
        let text = fs::read_to_string(self.proc(file))?;
        let value = text.split_whitespace().skip_while(|word| *word != key).nth(1);
        Ok(value
            .with_context(|| format!("the process has ended:\n{}", self.log_tail()))?
            .parse()?)
    }

    fn proc(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.child.id()).into()
    }

    fn log_tail(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        log[log.floor_char_boundary(log.len().saturating_sub(2000))..].to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// User and system time, which are the two fields at `index` after the program's name.
fn cpu_of(stat: &Path, index: usize) -> Result<Duration> {
    let text = fs::read_to_string(stat)?;
    let fields = text.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(TICK * fields.skip(index).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// The space that a folder takes on the disk.
pub fn stored_bytes(folder: &Path) -> Result<u64> {
    let size = |entry: std::io::Result<fs::DirEntry>| {
        let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        if metadata.is_dir() {
            stored_bytes(&path)
        } else {
            Ok(std::os::unix::fs::MetadataExt::blocks(&metadata) * 512)
        }
    };
    fs::read_dir(folder)?.map(size).sum()
}
