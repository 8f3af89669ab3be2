//! Runs a step over all its keys, and saves and restores it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::aggregate::Aggregate;
use super::checkpoint::Checkpoint;
use super::contract::{AllKeys, Clock, Closing, Findings, Step, time_of};
use super::definition::{Definition, StepConfig};
use super::keys::{KeyState, Keys};
use super::on_change::OnChange;
use super::output::{Emitter, Output};
use super::series::{self, Taken};
use super::sparkplug::Sparkplug;
use super::tick::Tick;
use crate::event::Event;
use crate::message::Captured;

/// With `max_keys`, this bounds the state.
const LONGEST_KEY: usize = 1024;

/// Quiet is measured to about a twentieth, within these bounds.
const TICKS_IN_QUIET: u32 = 20;
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_secs(10);

/// A step at work.
pub struct Stepper {
    definition: Definition,
    keys: Box<dyn AllKeys>,
    max_keys: usize,
    progress: Progress,
    /// When the message that was pushed last was captured.
    now_ns: i64,
    /// Every key is being closed.
    closing: Option<Closing>,
    key: Vec<u8>,
    /// The number of the last message of another stage that was new.
    last_new: Option<u64>,
    evictions: u64,
}

/// How far a step has come.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Progress {
    /// The number after the last message that it has taken.
    next: u64,
    /// The sum of its ticks, in milliseconds.
    clock: u64,
    /// The message id of its next result, once it has had an input.
    next_result: Option<u128>,
    taken: Taken,
    /// The latest time of its events, each capped at its capture.
    latest_ns: i64,
    forgot_ns: Option<i64>,
    /// What [`Stepper::note_input`] was told last.
    input: Option<u128>,
}

/// What a checkpoint starts with. Only one that has every key has the definition, as JSON.
type Header = (Option<String>, Progress);

impl Stepper {
    /// A step with no state, that takes the messages from the number `next` on.
    pub fn new(definition: &Definition, max_keys: usize, next: u64) -> Self {
        Self {
            keys: match &definition.step {
                StepConfig::OnChange(config) => all_keys(OnChange::new(config)),
                StepConfig::Sample(config) => all_keys(config.clone()),
                StepConfig::Aggregate(config) => all_keys(Aggregate::new(config)),
                StepConfig::Silence(config) => all_keys(config.clone()),
                StepConfig::Sparkplug => Box::<Sparkplug>::default(),
            },
            definition: definition.clone(),
            max_keys,
            progress: Progress { next, ..Progress::default() },
            now_ns: 0,
            closing: None,
            key: Vec::new(),
            last_new: None,
            evictions: 0,
        }
    }

    /// As [`new`](Self::new), in place of a step that took events with times up to `latest_ns`. A
    /// key's first window may lack some of those, and is then `uncertain`.
    pub fn afresh(definition: &Definition, max_keys: usize, next: u64, latest_ns: i64) -> Self {
        let mut stepper = Self::new(definition, max_keys, next);
        stepper.progress.latest_ns = latest_ns;
        stepper.progress.forgot_ns = Some(latest_ns);
        stepper
    }

    /// The latest time of the events that it has taken, each capped at its capture.
    pub fn latest_ns(&self) -> i64 {
        self.progress.latest_ns
    }

    /// Takes a `mark` that changes when some of its input is lost, or is read in another way. Returns
    /// whether it has changed under windows, which then cannot be `good`.
    pub fn note_input(&mut self, mark: u128) -> bool {
        let before = self.progress.input.replace(mark);
        self.keys.closes_at_end() && before.is_some_and(|before| before != mark)
    }

    /// What it was made from.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The number after the last message that it has taken.
    pub fn next_message(&self) -> u64 {
        self.progress.next
    }

    /// Makes the messages before `next` count as taken, and no others.
    pub fn set_next_message(&mut self, next: u64) {
        self.progress.next = next;
        self.last_new = None;
    }

    /// Whether it passes events on, and so must be given them with their envelopes.
    pub fn needs_envelopes(&self) -> bool {
        self.keys.quiet_after().is_none()
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.keys.count()
    }

    /// How many keys have given way since this was last asked.
    pub fn take_evictions(&mut self) -> u64 {
        std::mem::take(&mut self.evictions)
    }

    /// What it has noticed since this was last asked, if it reads Sparkplug.
    pub fn take_findings(&mut self) -> Option<Findings> {
        self.keys.take_findings()
    }

    /// How often it wants a tick, for as long as something waits for one.
    pub fn tick_every(&self) -> Option<Duration> {
        self.keys.quietest().and(self.tick_length())
    }

    fn tick_length(&self) -> Option<Duration> {
        let length = (self.keys.quiet_after()? / TICKS_IN_QUIET).clamp(SHORTEST_TICK, LONGEST_TICK);
        Some(Duration::from_millis(length.as_millis() as u64))
    }

    /// Takes an event of the input, or a tick, or says why it belongs in quarantine. Then call
    /// [`close_one`](Self::close_one) until it has no more to do, also after an error.
    ///
    /// An event that it has taken before is only checked, unless it `is_late`: one that is retried,
    /// or that could not be read in its turn.
    pub fn push(
        &mut self,
        event: &Event<'_>,
        is_late: bool,
        out: &mut Output,
    ) -> Result<(), String> {
        let tick = Tick::of(event);
        if tick.is_none() {
            self.read_key(event)?;
            self.keys.read(event)?;
        }
        if !is_late && !self.is_new(event) {
            return if tick.is_none() { self.keys.check_repeat(event) } else { Ok(()) };
        }
        if self.progress.next_result.is_none() {
            let description = format!("{} {:?}", out.dataset, self.definition);
            self.progress.next_result = Some(series::first_id(&description, event.captured.id));
        }
        out.is_late = is_late;
        self.now_ns = event.captured.time_ns;
        match tick {
            Some(Tick::Passed(time)) => {
                self.progress.clock = self.progress.clock.saturating_add(time.as_millis() as u64);
            }
            Some(Tick::Ended) => self.end_input(),
            None => {
                let time_ns = time_of(event).min(self.now_ns.into()).try_into().unwrap_or(i64::MIN);
                self.progress.latest_ns = self.progress.latest_ns.max(time_ns);
                let clock = self.clock();
                self.numbered(out, |it, out| it.keys.push(&it.key, event, clock, out))?;
            }
        }
        Ok(())
    }

    fn is_new(&mut self, event: &Event<'_>) -> bool {
        let Captured { sequence, id, .. } = event.captured;
        if sequence < self.progress.next || event.dataset.input.is_none() {
            return sequence >= self.progress.next;
        }
        // With `explode`, one result gives several events.
        if self.last_new != Some(sequence) {
            self.last_new = self.progress.taken.take(id).then_some(sequence);
        }
        self.last_new.is_some()
    }

    /// Makes the results of `work` the next of its series.
    #[inline]
    fn numbered<T>(
        &mut self,
        out: &mut Output,
        work: impl FnOnce(&mut Self, &mut Output) -> T,
    ) -> T {
        out.next_id = self.progress.next_result.unwrap_or_default();
        let done = work(self, out);
        self.progress.next_result = self.progress.next_result.map(|_| out.next_id);
        done
    }

    /// Has every window closed, since no more will come for it.
    pub fn end_input(&mut self) {
        self.closing = self.keys.closes_at_end().then_some(Closing::InputEnded);
    }

    /// Has every key closed as `uncertain`, since the step is being replaced.
    pub fn cut_short(&mut self, now_ns: i64) {
        self.now_ns = now_ns;
        self.closing = Some(Closing::CutShort);
    }

    /// Gives a few more of the last event's results, or closes one key that is due, so that the
    /// caller can store the output in between. Returns whether there was anything to do.
    #[inline]
    pub fn close_one(&mut self, out: &mut Output) -> bool {
        if self.numbered(out, |it, out| it.keys.give_some(out)) {
            return true;
        }
        if self.keys.count() > self.max_keys || self.keys.is_too_large() {
            self.numbered(out, |it, out| it.keys.evict(it.now_ns, out));
            self.evictions += 1;
            self.progress.forgot_ns = Some(self.progress.latest_ns);
            return true;
        }
        let heard = self.keys.quietest();
        let is_quiet = heard.is_some_and(|heard| heard < self.clock().quiet_before);
        self.closing.take_if(|_| heard.is_none());
        let Some(why) = self.closing.or(is_quiet.then_some(Closing::Quiet)) else { return false };
        self.numbered(out, |it, out| it.keys.close_quietest(why, it.now_ns, out));
        true
    }

    fn clock(&self) -> Clock {
        // A key is heard of somewhere between two ticks, so the one that follows does not count.
        let quiet =
            self.keys.quiet_after().zip(self.tick_length()).map(|(quiet, tick)| quiet + tick);
        let now = self.progress.clock;
        let quiet_before = quiet.map_or(0, |it| (now + 1).saturating_sub(it.as_millis() as u64));
        Clock { now, quiet_before, forgot_ns: self.progress.forgot_ns }
    }

    fn read_key(&mut self, event: &Event<'_>) -> Result<(), String> {
        self.key.clear();
        let mut by = self.definition.by.iter().peekable();
        for (name, value) in event.levels() {
            if by.next_if(|wanted| *wanted == name).is_some()
                && let Some(value) = value
            {
                if self.key.len() + name.len() + value.len() > LONGEST_KEY {
                    return Err(format!(
                        "its levels take over {LONGEST_KEY} bytes, which is too long for a key; \
                         leave `{name}` out with `by`"
                    ));
                }
                for (before, text) in [(b',', name), (b':', value)] {
                    self.key.push(before);
                    crate::json::value::write_string(text, &mut self.key);
                }
            }
        }
        Ok(())
    }

    /// Makes a checkpoint of what has changed since the last one, or of `all`. A large one comes in
    /// pieces: the last is returned, and `take_piece` gets those before it.
    pub fn save(
        &mut self,
        all: bool,
        mut take_piece: impl FnMut(&[u8]),
    ) -> Result<Vec<u8>, String> {
        let definition = all.then(|| serde_json::to_string(&self.definition)).transpose();
        let header: Header = (definition.map_err(|error| error.to_string())?, self.progress);
        let mut out = Checkpoint::new(&mut take_piece);
        let saved = out.write(&header).and_then(|()| self.keys.save(all, &mut out));
        saved.map(|()| out.into_last_piece()).map_err(|error| error.to_string())
    }

    /// Applies a checkpoint to what those before it gave. `None` if it cannot be read, or if it holds
    /// only changes and there is nothing to apply them to.
    pub fn restore(before: Option<Self>, checkpoint: &[u8], max_keys: usize) -> Option<Self> {
        let ((definition, progress), keys): (Header, _) =
            postcard::take_from_bytes(checkpoint).ok()?;
        let mut stepper = match definition {
            Some(json) => {
                drop(before);
                Self::new(&serde_json::from_str(&json).ok()?, max_keys, 0)
            }
            None => before?,
        };
        stepper.progress = progress;
        stepper.keys.restore(keys).ok()?;
        Some(stepper)
    }
}

struct WithKeys<S: Step> {
    step: S,
    keys: Keys<S::State>,
}

fn all_keys<S: Step>(step: S) -> Box<dyn AllKeys> {
    Box::new(WithKeys { step, keys: Keys::default() })
}

fn close<S: Step>(
    step: &S,
    why: Closing,
    now_ns: i64,
    output: &mut Output,
) -> impl FnOnce(&[u8], &mut KeyState<S::State>) {
    move |key, KeyState { topic, state, .. }| {
        step.close(state, why, &mut Emitter { output, key, topic, now_ns });
    }
}

impl<S: Step> AllKeys for WithKeys<S> {
    fn count(&self) -> usize {
        self.keys.len()
    }

    fn quiet_after(&self) -> Option<Duration> {
        self.step.quiet_after()
    }

    fn closes_at_end(&self) -> bool {
        S::CLOSES_AT_END
    }

    fn quietest(&self) -> Option<u64> {
        self.keys.quietest().map(|(heard, _)| heard)
    }

    fn read(&mut self, event: &Event<'_>) -> Result<(), String> {
        self.step.read(event)
    }

    fn push(
        &mut self,
        key: &[u8],
        event: &Event<'_>,
        clock: Clock,
        output: &mut Output,
    ) -> Result<(), String> {
        let (topic, now_ns) = (event.captured.message.topic, event.captured.time_ns);
        self.keys.hear(key, |entry| {
            entry.heard = clock.now;
            // Only a step that closes keys gives events when there is no input to take a topic from.
            if self.step.quiet_after().is_some() && *entry.topic != *topic {
                entry.topic = topic.into();
            }
            self.step.push(
                &mut entry.state,
                event,
                clock,
                &mut Emitter { output, key, topic, now_ns },
            );
        });
        Ok(())
    }

    fn close_quietest(&mut self, why: Closing, now_ns: i64, output: &mut Output) {
        if let Some((_, list)) = self.keys.quietest() {
            self.keys.close_front(list, close(&self.step, why, now_ns, output));
        }
    }

    fn evict(&mut self, now_ns: i64, output: &mut Output) {
        self.keys.evict(close(&self.step, Closing::CutShort, now_ns, output));
    }

    fn save(&mut self, all: bool, out: &mut Checkpoint<'_>) -> postcard::Result<()> {
        self.keys.save(all, out)
    }

    fn restore(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.keys.restore(bytes)
    }
}
