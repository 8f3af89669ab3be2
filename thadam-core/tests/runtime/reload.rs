//! Another config, put in force while the pipeline runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use tempfile::TempDir;
use thadam_core::config::Pipeline;
use thadam_core::plugin::Failure;
use thadam_core::runtime::status::{SinkStatus, State, Status};
use thadam_core::runtime::{Error, Operator};
use thadam_wal::sim::SimDisk;

use crate::memory::*;

const CONFIG: &str = "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: in, kind: memory }]
datasets:
  - { id: all, match: { source: in, topic: 'a/#' }, fields: [{ name: n, type: u32 }] }
sinks:
  - { id: a, kind: memory, config: { datasets: [all] } }
";
const SINK_B: &str = "  - { id: b, kind: memory, config: { datasets: [all] } }\n";
const MEANS: &str =
    "  - { id: means, from: all, aggregate: { every: 1h, fields: { n: [mean] } } }\nsinks:";

/// The sources `in` and `more`, the sinks `a` and `b`, and a config that names some of them.
struct Plant {
    folder: TempDir,
    disk: SimDisk,
    text: String,
    input: Input,
    more: Input,
    a: Output,
    b: Output,
}

impl Plant {
    fn new() -> Self {
        let (folder, (input, more, a, b)) = (TempDir::new().unwrap(), Default::default());
        std::fs::create_dir_all(folder.path().join("data/wal")).unwrap();
        let plant = Self { folder, disk: SimDisk::new(1), text: CONFIG.into(), input, more, a, b };
        plant.a.get().needs.follows_dataset_edits = true;
        plant
    }

    fn with_b() -> Self {
        Self { text: format!("{CONFIG}{SINK_B}"), ..Self::new() }
    }

    fn pipeline(&self) -> Pipeline {
        let mut pipeline = parse(&self.text, &self.folder);
        pipeline.storage.wal.max_disk = pipeline.storage.wal.max_disk.min(1 << 30) >> 10;
        for (label, built) in pipeline.storage.sources.iter().zip(&mut pipeline.sources) {
            built.source =
                Box::new(if label.id == "in" { &self.input } else { &self.more }.clone());
        }
        for (label, built) in pipeline.storage.sinks.iter().zip(&mut pipeline.sinks) {
            if !label.is_stage() {
                built.sink = Box::new(if label.id == "a" { &self.a } else { &self.b }.clone());
            }
        }
        pipeline
    }

    fn start(&self) -> Started {
        start(self.pipeline(), self.disk.dir())
    }

    fn operator(&self) -> Operator {
        Operator::on(self.disk.dir(), self.pipeline().storage)
    }

    fn edit(&mut self, from: &str, to: &str) {
        assert!(self.text.contains(from), "{from}");
        self.text = self.text.replacen(from, to, 1);
    }

    /// Returns what it says has changed.
    #[track_caller]
    fn reload(&self, running: &Started) -> Vec<String> {
        let reloaded = running.reloader.apply(self.pipeline()).unwrap();
        reloaded.differences.iter().map(ToString::to_string).collect()
    }

    #[track_caller]
    fn refusal(&self, running: &Started) -> String {
        match running.reloader.apply(self.pipeline()) {
            Err(Error::Usage(why)) => why,
            other => panic!("{other:?}"),
        }
    }
}

fn row<'a>(status: &'a Status, id: &str) -> &'a SinkStatus {
    status.sinks.iter().find(|sink| sink.plugin.id == id).unwrap()
}

#[test]
fn comments_layout_and_defaults_that_are_spelt_out_change_nothing() {
    let mut plant = Plant::new();
    let running = plant.start();
    running.until(|status| status.ready);
    plant.edit("{ id: a, kind: memory,", "{ kind: 'memory',   id: a,");
    plant.edit("sources:", "# A comment\nwal: { on_full: block }\nsources:");
    assert_eq!(plant.reload(&running), [""; 0]);
    assert_eq!((plant.input.queue().opens, plant.a.get().opens), (1, 1));
}

#[test]
fn an_edited_dataset_reopens_only_the_sinks_that_were_built_from_it() {
    let mut plant = Plant::with_b();
    let running = plant.start();
    plant.input.send([r#"{"n":1}"#, r#"{"n":-2}"#]);
    running.settled(2);
    plant.edit("u32", "i32");
    let said = plant.reload(&running);
    assert_eq!(
        said,
        [
            "dataset all: changed",
            "sink a: takes its changed datasets, and stays open",
            "sink b: changed, so it was restarted"
        ]
    );
    assert_eq!(plant.operator().retry(&Default::default()).unwrap(), 2);
    plant.input.send([r#"{"n":-3}"#]);
    let status = running.settled(3);
    for sink in &status.sinks {
        assert_eq!((sink.delivered, sink.rejected, sink.quarantined), (3, 1, 0));
    }
    assert_eq!([plant.input.queue().opens, plant.a.get().opens, plant.b.get().opens], [1, 1, 2]);
}

#[test]
fn what_only_a_restart_can_change_is_named_and_nothing_else_is_applied() {
    let mut plant = Plant::new();
    let running = plant.start();
    plant.text += SINK_B;
    plant.text += "wal: { linger: 1s }\nadmin: { listen: '127.0.0.1:1' }";
    plant.edit("name: test", "name: other");
    let why = plant.refusal(&running);
    assert!(why.contains("`pipeline.name`, `wal.linger`, `admin.listen` needs a restart"), "{why}");
    plant.input.send(numbered([1]));
    assert_eq!(running.settled(1).sinks.len(), 1);
    assert_eq!((plant.a.numbers(), plant.b.get().opens), (vec![1], 0));
}

#[test]
fn a_sink_that_is_owed_anything_stays_until_that_is_skipped() {
    let mut plant = Plant::with_b();
    plant.b.get().open_fails = Some(Failure::transient("down"));
    let running = plant.start();
    plant.input.send(numbered(0..3));
    running.until(|status| status.sinks[1].waiting == 3 && status.sinks[1].plugin.failures > 0);
    plant.edit(SINK_B, "");
    let why = plant.refusal(&running);
    assert!(why.contains("3 messages waiting") && why.contains("skip CONFIG --sink b"), "{why}");

    assert_eq!(plant.operator().skip("b", None).unwrap(), 3);
    assert_eq!(plant.reload(&running), ["sink b: removed"]);
    // It holds no space any more: this is twice what the WAL takes.
    (0..30).for_each(|frame| plant.input.send(padded(frame * 100..frame * 100 + 100)));
    assert_eq!(running.settled(3003).sinks.len(), 1);
}

#[test]
fn a_sink_that_gathers_sends_the_rest_before_it_is_removed() {
    let mut plant = Plant::with_b();
    plant.b.get().needs.max_wait = std::time::Duration::from_secs(3600);
    let running = plant.start();
    plant.input.send(numbered(0..3));
    running.until(|status| status.ready && status.sinks[1].waiting == 3);
    plant.edit(SINK_B, "");
    assert_eq!(plant.reload(&running), ["sink b: removed"]);
    assert_eq!(plant.b.numbers(), [0, 1, 2]);
}

#[test]
fn a_new_sink_gets_the_history_unless_it_starts_now() {
    for (delivery, expected) in [("{}", vec![0, 1]), ("{ start: now }", vec![1])] {
        let mut plant = Plant::new();
        let running = plant.start();
        plant.input.send(numbered([0]));
        running.settled(1);
        plant.text += &SINK_B.replace("kind", &format!("delivery: {delivery}, kind"));
        assert_eq!(plant.reload(&running), ["sink b: added"]);
        plant.input.send(numbered([1]));
        running.settled(2);
        assert_eq!((plant.a.numbers(), plant.b.numbers()), (vec![0, 1], expected));
    }
}

#[test]
fn a_write_that_is_under_way_ends_as_it_began_and_the_next_follows_the_edit() {
    let mut plant = Plant::new();
    let (running, turn) = (plant.start(), Arc::clone(&plant.a.get().turn));
    let held = turn.blocking_lock();
    plant.input.send(numbered([0]));
    running.until(|_| !plant.a.get().batches.is_empty());
    plant.input.send(numbered([1]));
    plant.input.send_on("x/1", numbered([2]));
    running.until(|status| status.sources[0].captured == 3);

    plant.edit("a/#", "x/#");
    plant.reload(&running);
    plant.input.send(numbered([3]));
    plant.input.send_on("x/1", numbered([4]));
    running.until(|status| status.sources[0].captured == 5);
    drop(held);
    assert_eq!(running.settled(5).unmatched.count, 2);
    assert_eq!((plant.a.numbers(), plant.a.get().opens), (vec![0, 4], 1));
    let orphans = quarantined(&plant.operator(), "a");
    assert_eq!(Vec::from_iter(orphans.into_iter().map(|it| it.payload)), numbered([1]));
}

#[test]
fn a_sink_that_changes_in_mid_write_leaves_its_batch_to_the_new_one() {
    let mut plant = Plant::with_b();
    let (running, stuck) = (plant.start(), std::mem::take(&mut plant.b));
    let turn = Arc::clone(&stuck.get().turn);
    let _held = turn.blocking_lock();
    plant.input.send(numbered(0..3));
    running.until(|_| !stuck.get().batches.is_empty());
    plant.edit("id: b,", "id: b, delivery: { max_age: 1h },");
    assert_eq!(plant.reload(&running), ["sink b: changed, so it was restarted"]);
    running.settled(3);
    assert_eq!(plant.b.numbers(), [0, 1, 2]);
}

#[test]
fn a_full_wal_takes_the_reload_that_mends_its_sink() {
    let mut plant = Plant::with_b();
    plant.b.get().open_fails = Some(Failure::fatal("wrong address"));
    let running = plant.start();
    (0..30).for_each(|frame| plant.input.send(padded(frame * 100..frame * 100 + 100)));
    running.until(|status| status.sources[0].plugin.state == State::Blocked);
    plant.b = Output::default();
    plant.edit("id: b,", "id: b, delivery: { max_age: 1h },");
    plant.reload(&running);
    running.settled(3000);
    assert_eq!(plant.b.numbers(), Vec::from_iter(0..3000));
    assert_eq!(plant.input.queue().opens, 1);
}

#[test]
fn sources_come_and_go_and_what_one_leaves_behind_goes_to_quarantine() {
    let mut plant = Plant::new();
    plant.a.get().open_fails = Some(Failure::transient("down"));
    let running = plant.start();
    plant.input.send(numbered([0]));
    running.until(|status| status.sinks[0].waiting == 1);
    plant.edit("id: in,", "id: more,");
    plant.edit("source: in", "source: more");
    assert_eq!(plant.reload(&running)[..2], ["source in: removed", "source more: added"]);
    plant.a.get().open_fails = None;
    plant.more.send(numbered([1]));
    assert_eq!(running.settled(1).sources[0].plugin.id, "more");
    assert_eq!(plant.a.numbers(), [1]);
    assert!(quarantined(&plant.operator(), "a")[0].reason.contains("no longer configured"));
}

#[test]
fn a_pipeline_whose_input_has_ended_is_opened_again_and_ends_again() {
    let mut plant = Plant::with_b();
    plant.b.get().open_fails = Some(Failure::transient("down"));
    plant.input.send(numbered(0..2));
    plant.input.end();
    let running = plant.start();
    running.until(|status| status.sinks[0].plugin.state == State::Stopped);
    plant.input.send(numbered([2]));
    plant.b = Output::default();
    plant.edit("id: b,", "id: b, delivery: { max_age: 1h },");
    assert_eq!(plant.reload(&running)[0], "source in: opened again, since its input had ended");
    running.ended().unwrap();
    assert_eq!([plant.a.numbers(), plant.b.numbers()], [[0, 1, 2]; 2]);
}

#[test]
fn a_stage_keeps_its_windows_until_its_own_step_changes() {
    let mut plant = Plant::new();
    let running = plant.start();
    plant.edit("sinks:", MEANS);
    plant.edit("every: 1h", "every: 300d");
    plant.edit("[all]", "[means]");
    assert!(plant.reload(&running).contains(&"stage means: added".to_owned()));
    let take = |plant: &Plant, number, total| {
        plant.input.send(numbered([number]));
        running.until(|it| row(it, "means").delivered == total && row(it, "means").waiting == 0);
    };
    take(&plant, 10, 1);
    plant.text += &SINK_B.replace("[all]", "[means]");
    assert!(plant.reload(&running).contains(&"stage means: changed, so it was restarted".into()));
    take(&plant, 20, 2);
    assert!(plant.a.get().envelopes.is_empty());

    plant.edit("every: 300d", "every: 200d");
    plant.reload(&running);
    take(&plant, 40, 3);
    plant.input.end();
    running.ended().unwrap();
    let window = |it: &serde_json::Value| (it["n_mean"].as_f64(), it["_quality_status"] == "good");
    let windows = Vec::from_iter(plant.a.get().envelopes.iter().map(window));
    assert_eq!(windows, [(Some(15.0), false), (Some(40.0), false)]);
}

#[test]
fn a_larger_quarantine_lets_a_held_sink_go_on() {
    let mut plant = Plant::new();
    plant.text += "quarantine: { max_disk: 64KiB, on_full: block }";
    let running = plant.start();
    plant.input.send(noise(200));
    running.until(|status| status.sinks[0].plugin.state == State::Blocked);
    plant.edit("64KiB", "1MiB");
    assert_eq!(plant.reload(&running), ["quarantine: changed"]);
    let status = running.settled(200);
    assert_eq!((status.sinks[0].quarantined, status.disk.quarantine_max_bytes), (200, 1 << 20));
}

#[test]
fn a_power_cut_anywhere_in_a_reload_loses_nothing_under_either_config() {
    let mut plant = Plant::new();
    plant.a.get().open_fails = Some(Failure::transient("down"));
    plant.b.get().open_fails = Some(Failure::transient("down"));
    let running = plant.start();
    plant.input.send(numbered(0..3));
    running.until(|status| status.sources[0].captured == 3);
    let first = plant.disk.operations();
    plant.text += SINK_B;
    plant.edit("a/#", "+/#");
    plant.reload(&running);
    plant.input.send_on("x/1", numbered([3]));
    running.until(|_| plant.input.queue().acknowledged.len() == 4);
    let last = plant.disk.operations();
    running.stop();

    for operation in first..=last {
        for is_new in [false, true] {
            let mut after = if is_new { Plant::with_b() } else { Plant::new() };
            after.disk = plant.disk.before(operation).power_cut();
            if is_new {
                after.edit("a/#", "+/#");
            }
            after.input.end();
            after.start().ended().unwrap();
            let orphans = quarantined(&after.operator(), "a").len();
            let sinks = if is_new { vec![&after.a, &after.b] } else { vec![&after.a] };
            for sink in sinks {
                let numbers = BTreeSet::from_iter(sink.numbers());
                assert!(numbers.is_superset(&[0, 1, 2].into()), "{operation}: {numbers:?}");
                assert!(operation < last || numbers.len() + orphans == 4, "{numbers:?}");
            }
        }
    }
}
