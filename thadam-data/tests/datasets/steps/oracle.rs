//! Each step against a plain rendering of its rules for one key, with crashes at random points.

use std::time::Duration;

use fastrand::Rng;

use super::*;

const KEYS: u32 = 3;

/// Readings that are often out of order, with ticks and now and then an end of the input.
fn log(random: &mut Rng) -> Vec<Input> {
    let length = random.i64(1..80);
    let input = |at: i64| match random.u32(..40) {
        0 => Input::Tick(Tick::Ended),
        1..10 => Input::Tick(Tick::Passed(Duration::from_millis(750 * random.u64(1..12)))),
        kind => Input::Reading(Reading {
            key: random.u32(..KEYS),
            time: if kind < 16 { random.i64(0..80) } else { at },
            captured: 100,
            value: (random.u32(..8) > 0).then(|| random.i64(-3..4)),
            quality: ["bad", "uncertain"].get(random.usize(..12)).unwrap_or(&"good"),
        }),
    };
    (0..length).map(input).chain([Input::Tick(Tick::Ended)]).collect()
}

/// Saves at random points. At others it goes back to its checkpoints, and to an earlier cursor.
fn with_crashes(step: &str, log: &[Input], random: &mut Rng) -> Vec<Value> {
    let (mut stage, mut at) = (Stage::new(step), 0);
    while at < log.len() {
        stage.push(at, log[at]);
        at += 1;
        if random.u32(..3) == 0 {
            stage.save(random.u32(..5) == 0);
        }
        if random.u32(..8) == 0 {
            stage.restore();
            at = (stage.stepper.next_message() as usize).saturating_sub(random.usize(..3));
        }
    }
    let mut results = stage.results();
    // This harness stamps a tick with the time of whichever reading it pushed last.
    results.iter_mut().for_each(|event| event["_ingest_time"] = Value::Null);
    results
}

/// `oracle` is given the ticks and the readings of one key.
fn check(step: &str, is_ordered: bool, oracle: impl Fn(&[Input]) -> Vec<Value>) {
    let mut compared = 0;
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let log = log(&mut random);
        let mut results = run(step, log.clone()).results();
        for key in 0..KEYS {
            let mut own = log.clone();
            own.retain(|input| !matches!(input, Input::Reading(it) if it.key != key));
            let mut both = [of_key(&results, key), oracle(&own)];
            for events in both.iter_mut().filter(|_| !is_ordered) {
                events.iter_mut().for_each(Value::sort_all_objects);
                events.sort_by_key(Value::to_string);
            }
            assert_eq!(both[0], both[1], "seed {seed}: {own:#?}");
            compared += both[0].len();
        }
        results.iter_mut().for_each(|event| event["_ingest_time"] = Value::Null);
        assert_eq!(with_crashes(step, &log, &mut random), results, "seed {seed}");
    }
    assert!(compared > 300, "only {compared} results");
}

/// The readings that `passes` lets through, given the last one that it did.
fn passed(log: &[Input], passes: impl Fn(&Reading, &Reading) -> bool) -> Vec<Value> {
    let mut all: Vec<Reading> = Vec::new();
    for input in log {
        if let Input::Reading(now) = input
            && all.last().is_none_or(|last| passes(last, now))
        {
            all.push(*now);
        }
    }
    let event = |it: Reading| json!({ "_event_time": it.time, "_quality_status": it.quality, "v": it.value });
    all.into_iter().map(event).collect()
}

#[test]
fn on_change_passes_what_leaves_the_deadband_or_is_due() {
    check("on_change: { fields: { v: 2 }, heartbeat: 20s }", true, |log| {
        passed(log, |last, now| {
            let has_moved = match (last.value, now.value) {
                (Some(last), Some(now)) => last.abs_diff(now) > 2,
                (last, now) => last != now,
            };
            has_moved || last.quality != now.quality || last.time.abs_diff(now.time) >= 20
        })
    });
}

#[test]
fn on_change_without_fields_passes_any_change_of_the_record() {
    check("on_change: {}", true, |log| {
        passed(log, |last, now| (last.value, last.quality) != (now.value, now.quality))
    });
}

#[test]
fn sample_passes_the_first_of_each_period() {
    check("sample: { every: 10s }", true, |log| {
        passed(log, |last, now| now.time / 10 > last.time / 10)
    });
}

/// The steps here wait for 15 s, and for one tick of a twentieth of that.
const QUIET: Duration = Duration::from_millis(15_750);

#[test]
fn silence_tells_when_a_key_stops_and_when_it_is_back() {
    check("silence: { after: 15s }", true, |log| {
        let (mut quiet_for, mut reports) = (None, Vec::new());
        for input in log {
            let was_silent = quiet_for >= Some(QUIET);
            quiet_for = match input {
                Input::Reading(_) => Some(Duration::ZERO),
                Input::Tick(Tick::Passed(time)) => quiet_for.map(|before| before + *time),
                Input::Tick(Tick::Ended) => quiet_for,
            };
            if was_silent != (quiet_for >= Some(QUIET)) {
                reports.push(json!({ "_event_time": null, "_quality_status": "good", "silent": !was_silent }));
            }
        }
        reports
    });
}

#[derive(Default)]
struct Window {
    start: i64,
    is_late: bool,
    quiet_for: Duration,
    readings: Vec<Reading>,
}

fn figures(window: &Window) -> Value {
    let sound = Vec::from_iter(window.readings.iter().filter(|it| it.quality != "bad"));
    let values = Vec::from_iter(sound.iter().filter_map(|it| it.value));
    let sum = values.iter().copied().reduce(|a, b| a + b).map(|sum| sum as f64);
    let is_good = !window.is_late && window.readings.iter().all(|it| it.quality == "good");
    json!({
        "_event_time": window.start, "_quality_status": if is_good { "good" } else { "uncertain" },
        "count": sound.len(), "v_mean": sum.map(|sum| sum / values.len() as f64), "v_sum": sum,
        "v_min": values.iter().min().map(|it| *it as f64), "v_first": values.first(),
        "v_max": values.iter().max().map(|it| *it as f64), "v_last": values.last(),
    })
}

#[test]
fn aggregate_puts_each_reading_in_one_window() {
    check(AGGREGATE, false, |log| {
        let (mut open, mut closed) = (Vec::<Window>::new(), Vec::<Window>::new());
        let mut key_time = i64::MIN;
        for input in log {
            match input {
                Input::Reading(reading) => {
                    let start = reading.time / 10 * 10;
                    let is_late =
                        key_time >= start + 15 || closed.iter().any(|it| it.start >= start);
                    let is_own = |it: &Window| (it.start, it.is_late) == (start, is_late);
                    if !open.iter().any(is_own) {
                        open.push(Window { start, is_late, ..Window::default() });
                    }
                    let window = open.iter_mut().find(|it| is_own(it)).unwrap();
                    window.readings.push(*reading);
                    window.quiet_for = Duration::ZERO;
                    key_time = key_time.max(reading.time);
                }
                Input::Tick(Tick::Passed(time)) => {
                    open.iter_mut().for_each(|it| it.quiet_for += *time)
                }
                Input::Tick(Tick::Ended) => closed.append(&mut open),
            }
            closed.extend(open.extract_if(.., |it| {
                it.quiet_for >= QUIET || !it.is_late && key_time >= it.start + 15
            }));
        }
        closed.iter().map(figures).collect()
    });
}
