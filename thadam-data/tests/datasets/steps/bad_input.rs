//! Wrong clocks and floods of keys.

use std::time::Duration;

use super::*;

const YEAR: i64 = 365 * 86_400;
const STEPS: [&str; 4] = [
    AGGREGATE,
    "on_change: { fields: { v: 1 }, heartbeat: 30s }",
    "sample: { every: 10s }",
    "silence: { after: 15s }",
];
const SECOND: Input = Input::Tick(Tick::Passed(Duration::from_secs(1)));

/// For 400 s, what `inputs` gives for each second and a tick. Then all is quiet.
fn live(step: &str, inputs: impl Fn(i64) -> Vec<Input>) -> Stage {
    run(step, (0..400).flat_map(|time| [inputs(time), vec![SECOND]].concat()).chain([SECOND; 20]))
}

/// The results of key 0, when it is alone and nothing is wrong.
fn undisturbed(step: &str) -> Vec<Value> {
    let results = of_key(&live(step, |time| vec![reading(0, time, time)]).results(), 0);
    assert!(!results.is_empty());
    results
}

#[test]
fn a_device_that_is_a_year_ahead_harms_no_other_and_gets_its_own_results() {
    for step in STEPS {
        let both = live(step, |time| vec![reading(1, time + YEAR, time), reading(0, time, time)]);
        let (results, expected) = (both.results(), undisturbed(step));
        assert_eq!(of_key(&results, 0), expected, "{step}");
        assert!(of_key(&results, 1).len().abs_diff(expected.len()) <= 2, "{step}");
    }
}

#[test]
fn one_reading_from_the_future_makes_none_of_its_own_keys_late() {
    let mut results = of_key(
        &live(AGGREGATE, |time| {
            let stray = (time == 50).then(|| reading(0, YEAR, time));
            stray.into_iter().chain([reading(0, time, time)]).collect()
        })
        .results(),
        0,
    );
    results.retain(|event| event["_event_time"] != YEAR);
    assert_eq!(results, undisturbed(AGGREGATE));
}

#[test]
fn a_backlog_from_the_future_keeps_its_windows_whole_and_few_of_them_open() {
    let mut stage = run(AGGREGATE, (0..1000).map(|time| reading(0, time + YEAR, 0)));
    assert!(stage.save(true) < 2500);
    stage.push(1000, Input::Tick(Tick::Ended));
    let counts = Vec::from_iter(stage.results().iter().map(|event| event["count"].clone()));
    assert_eq!(counts, vec![10; 100]);
}

#[test]
fn a_box_clock_that_steps_either_way_changes_no_result() {
    for step in STEPS {
        for jump in [YEAR, 3600, -3600, -YEAR] {
            let stepped = live(step, |time| {
                vec![reading(0, time, if time < 123 { time } else { time + jump })]
            });
            assert_eq!(of_key(&stepped.results(), 0), undisturbed(step), "{step}, {jump} s");
        }
    }
}

#[test]
fn windows_by_the_time_of_capture_go_on_after_the_clock_steps() {
    for jump in [YEAR, -YEAR] {
        let clock = |time| if time < 200 { time } else { time + jump };
        let results = live(AGGREGATE, |time| vec![reading(0, clock(time), clock(time))]).results();
        assert_eq!(results.len(), 40);
        assert!(results.iter().all(|it| it["count"] == 10 && it["_quality_status"] == "good"));
    }
}

#[test]
fn a_flood_of_keys_harms_no_known_key_and_the_state_stays_bounded() {
    for step in STEPS {
        let mut flooded = live(&format!("{step}, max_keys: 20"), |time| {
            let flood = (0..30)
                .filter(|_| time > 1)
                .map(|it| reading(1 + time as u32 * 30 + it, time, time));
            flood.chain([reading(0, time, time)]).collect()
        });
        assert_eq!(of_key(&flooded.results(), 0), undisturbed(step), "{step}");
        assert_eq!(flooded.stepper.keys(), 20);
        assert_eq!(flooded.stepper.take_evictions(), 398 * 30 + 1 - 20);
        assert!(flooded.save(true) < 2000);
    }
}

#[test]
fn the_rest_of_a_window_whose_key_gave_way_is_uncertain() {
    let inputs = [(0, 1), (1, 2), (0, 3), (0, 4), (0, 11)].map(|(key, at)| reading(key, at, at));
    let inputs = inputs.into_iter().chain([Input::Tick(Tick::Ended)]);
    let windows = of_key(&run(&format!("{AGGREGATE}, max_keys: 1"), inputs).results(), 0);
    let seen = windows.iter().map(|it| json!([it["_event_time"], it["_quality_status"]]));
    assert_eq!(Value::from_iter(seen), json!([[0, "uncertain"], [0, "uncertain"], [10, "good"]]));
}

#[test]
fn the_first_window_of_a_step_that_starts_afresh_is_uncertain() {
    let mut stage = Stage::new(AGGREGATE);
    stage.stepper = Stepper::afresh(&stage.derived.definition, 10, 0, (START + 5) * 1_000_000_000);
    let inputs =
        [reading(0, 6, 6), reading(0, 11, 11), reading(1, 12, 12), Input::Tick(Tick::Ended)];
    inputs.into_iter().enumerate().for_each(|(sequence, input)| stage.push(sequence, input));
    let qualities = |key| {
        Vec::from_iter(of_key(&stage.results(), key).iter().map(|it| it["_quality_status"].clone()))
    };
    assert_eq!(qualities(0), ["uncertain", "good"]);
    assert_eq!(qualities(1), ["good"]);
}
