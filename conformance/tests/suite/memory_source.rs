//! A source whose input is in memory, with one defect or none.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use conformance::suite::source::Target;
use thadam_core::message::Message;
use thadam_core::plugin::{Capture, Failure, Registry, Setup, Source, SourceConfig, async_trait};
use tokio::time::{sleep, timeout};

/// How the source knows where to go on.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Input {
    /// The sender repeats what was not acknowledged.
    #[default]
    Queue,
    /// The source remembers its position.
    File,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Defect {
    ChangesPayloads,
    Reorders,
    HoldsALoneMessage,
    NeverAcknowledges,
    AcknowledgesEarly,
    IgnoresIsFull,
    FailsWhenHeld,
    Overdraws,
    AcknowledgesInClose,
    HangsInClose,
    OpensOnce,
    SkipsTheBacklog,
    /// It remembers its position in `close` only, and without one starts at the end.
    NeedsClose,
}

#[derive(Default)]
struct Sender {
    messages: Vec<String>,
    acknowledged: usize,
}

#[derive(Clone, Default)]
pub struct Memory {
    input: Input,
    defect: Option<Defect>,
    sender: Arc<Mutex<Sender>>,
}

thread_local! {
    /// The suite builds a source on the test's own thread.
    static TARGET: RefCell<Memory> = RefCell::default();
}

impl Memory {
    pub fn new(input: Input, defect: Option<Defect>) -> Self {
        let target = Self { input, defect, sender: Arc::default() };
        TARGET.set(target.clone());
        target
    }
}

impl Target for Memory {
    fn registry(&self) -> Registry {
        Registry::default().source::<MemoryConfig>()
    }

    fn source(&self) -> String {
        "kind: memory, config: {}".to_owned()
    }

    fn send(&mut self, payloads: &[String]) -> anyhow::Result<()> {
        self.sender.lock().unwrap().messages.extend_from_slice(payloads);
        Ok(())
    }

    fn acknowledged(&mut self) -> Option<usize> {
        (self.input == Input::Queue).then(|| self.sender.lock().unwrap().acknowledged)
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct MemoryConfig {}

impl SourceConfig for MemoryConfig {
    const KIND: &'static str = "memory";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let target = TARGET.with_borrow(Memory::clone);
        Some(Box::new(MemorySource { target, next: 0, was_opened: false }))
    }
}

struct MemorySource {
    target: Memory,
    /// The first message that has not been pushed.
    next: usize,
    was_opened: bool,
}

#[async_trait]
impl Source for MemorySource {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        if self.was_opened && self.has(Defect::OpensOnce) {
            return Err(Failure::transient("it was opened before"));
        }
        self.was_opened = true;
        let sender = self.target.sender.lock().unwrap();
        self.next = match self.target.input {
            _ if self.has(Defect::SkipsTheBacklog) => sender.messages.len(),
            _ if self.has(Defect::NeedsClose) => capture.recall()?.unwrap_or(sender.messages.len()),
            Input::Queue => sender.acknowledged,
            Input::File => capture.recall()?.unwrap_or(0),
        };
        Ok(())
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        loop {
            if !self.push_new(capture) {
                sleep(Duration::from_millis(2)).await;
                continue;
            }
            match self.target.defect {
                Some(Defect::AcknowledgesEarly) => self.acknowledge(capture),
                Some(Defect::Overdraws) => capture.commit_beyond_budget().await,
                Some(Defect::FailsWhenHeld) => {
                    let commit = timeout(Duration::from_millis(500), capture.commit());
                    commit.await.map_err(|_| Failure::transient("the commit took too long"))?;
                }
                _ => {}
            }
            capture.commit().await;
            if !self.has(Defect::NeverAcknowledges) && !self.has(Defect::NeedsClose) {
                self.acknowledge(capture);
            }
        }
    }

    async fn close(&mut self, capture: &mut Capture) {
        match self.target.defect {
            Some(Defect::AcknowledgesInClose | Defect::NeedsClose) => self.acknowledge(capture),
            Some(Defect::HangsInClose) => std::future::pending().await,
            _ => {}
        }
    }
}

impl MemorySource {
    fn has(&self, defect: Defect) -> bool {
        self.target.defect == Some(defect)
    }

    /// Says whether it pushed any.
    fn push_new(&mut self, capture: &mut Capture) -> bool {
        let mut new = self.target.sender.lock().unwrap().messages[self.next..].to_vec();
        match self.target.defect {
            Some(Defect::ChangesPayloads) => {
                new.iter_mut().for_each(|it| it.make_ascii_uppercase())
            }
            Some(Defect::Reorders) => new.reverse(),
            Some(Defect::HoldsALoneMessage) if new.len() == 1 => new.clear(),
            _ => {}
        }
        for payload in &new {
            capture.push(Message::new("topic", payload.as_bytes()));
            self.next += 1;
            if capture.is_full() && !self.has(Defect::IgnoresIsFull) {
                break;
            }
        }
        !new.is_empty()
    }

    fn acknowledge(&self, capture: &Capture) {
        match self.target.input {
            Input::Queue => self.target.sender.lock().unwrap().acknowledged = self.next,
            Input::File => capture.remember(&self.next).unwrap(),
        }
    }
}
