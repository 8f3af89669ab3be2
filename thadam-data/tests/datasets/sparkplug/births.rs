//! Which birth an alias resolves through, and what a death does.

use super::*;

#[test]
fn an_alias_resolves_through_the_birth_of_its_own_node_or_device_also_after_a_restart() {
    for save_all in [false, true] {
        let mut stage = stage("");
        stage.send("NBIRTH/n", birth(0, ["old"]));
        stage.send("NBIRTH/m", birth(0, ["other"]));
        stage.restart(save_all);
        stage.send("NBIRTH/n", birth(0, ["new"]));
        stage.send("DBIRTH/n/d", birth(1, ["device's"]));
        stage.restart(save_all);
        for (topic, name) in [("NDATA/n", "new"), ("NDATA/m", "other"), ("DDATA/n/d", "device's")] {
            assert_eq!(stage.send(topic, data(2, &[(0, -2)])).values(), json!([[name, -2]]));
        }
    }
}

#[test]
fn data_adds_no_birth_to_a_checkpoint() {
    let mut stage = stage("");
    stage.send("NBIRTH/n", birth(0, (0..1000).map(|n| format!("metric-{n}"))));
    assert!(stage.restart(false) > 10_000);
    stage.send("NDATA/n", data(1, &[(999, 1)]));
    assert!(stage.restart(false) < 200);
}

#[test]
fn an_unknown_alias_costs_its_own_metric_alone_and_a_retry_repeats_no_other() {
    let mut stage = stage("");
    stage.send("NBIRTH/n", birth(0, ["a"]));
    let given = stage.send("NDATA/n", data(1, &[(7, 1), (0, 2)]));
    assert_eq!(given.members(&["metric", "value"]), json!([["a", 2]]));
    assert_has(&given.reasons[0], "the alias 7 is unknown: the birth that was in force");
    assert_has(&given.reasons[0], "not read: 1; passed on: 1");
    assert_has(stage.again(1, true).reason(), "the alias 7 is unknown");
}

#[test]
fn a_retry_never_resolves_an_alias_through_a_later_birth() {
    let mut stage = stage("");
    assert_has(stage.send("NDATA/n", data(9, &[(0, 1)])).reason(), "no birth is held");
    stage.send("NBIRTH/n", birth(0, ["first"]));
    stage.send("NDATA/n", data(1, &[(0, 2)]));
    stage.restart(false);
    assert_has(stage.again(0, true).reason(), "no birth is held");
    assert_eq!(stage.again(2, true).values(), json!([["first", 2]]));

    stage.send("NBIRTH/n", birth(0, ["second"]));
    assert_has(stage.again(2, true).reason(), "no birth is held");
    // Nor does a late birth or death displace a later birth.
    assert_eq!(stage.again(1, true).values(), json!([["first", 0]]));
    assert_eq!(stage.send("NDATA/n", data(1, &[(0, 3)])).values(), json!([["second", 3]]));
}

#[test]
fn what_comes_again_after_a_crash_gives_no_event_and_is_rejected_as_it_was() {
    let mut stage = stage("");
    let messages = [
        ("NDATA/n", data(9, &[(0, 1)])),
        ("NBIRTH/n", birth(0, ["a"])),
        ("NDATA/n", data(1, &[(0, 2)])),
        ("NDATA/n", payload(2, [named("a").double(13, 1.0)])),
        ("NDEATH/n", Vec::new()),
        ("NBIRTH/n", birth(0, ["b"])),
    ];
    let rejected = messages.map(|(topic, payload)| stage.send(topic, payload).reasons.len());
    assert_eq!(rejected, [1, 0, 0, 1, 0, 0]);
    stage.restart(false);
    for (number, rejected) in rejected.into_iter().enumerate() {
        let given = stage.again(number, false);
        assert_eq!((given.envelopes.len(), given.reasons.len()), (0, rejected), "{number}");
    }
    assert_eq!(stage.send("NDATA/n", data(1, &[(0, 3)])).values(), json!([["b", 3]]));
}

#[test]
fn a_birth_ends_those_before_it_even_if_it_cannot_be_read() {
    let mut stage = stage("");
    stage.send("NBIRTH/n", birth(0, ["a"]));
    stage.send("DBIRTH/n/d", birth(1, ["b"]));
    stage.send("NBIRTH/n", birth(0, ["a"]));
    assert_has(stage.send("DDATA/n/d", data(1, &[(0, 1)])).reason(), "no birth is held");
    assert_has(stage.send("NBIRTH/n", &birth(0, ["c"])[..12]).reason(), "cut short");
    assert_has(stage.send("NDATA/n", data(1, &[(0, 1)])).reason(), "no birth is held");
}

#[test]
fn an_alias_that_two_metrics_share_names_neither() {
    let mut stage = stage("");
    let declare = |name| named(name).number(2, 0).number(4, INT16).number(10, 0);
    stage.send("NBIRTH/n", payload(0, [declare("a"), declare("b")]));
    assert_has(stage.send("NDATA/n", data(1, &[(0, 1)])).reason(), "the alias 0 is unknown");
    let with_name = named("b").number(2, 0).number(10, 0xffff);
    assert_eq!(stage.send("NDATA/n", payload(2, [with_name])).values(), json!([["b", -1]]));
}

#[test]
fn a_nodes_death_covers_its_devices_and_a_stale_one_is_ignored() {
    let mut stage = stage("");
    stage.send("NBIRTH/n", [birth(0, ["a"]), bd_seq(5)].concat());
    stage.send("DBIRTH/n/d", birth(1, ["b"]));
    stage.send("DBIRTH/n/gone", birth(2, ["c"]));
    let names = ["device", "metric", "value", "_quality_status", "_event_time"];
    let died = json!([["gone", "c", null, "bad", "2023-11-14T22:13:20.000000000Z"]]);
    assert_eq!(stage.send("DDEATH/n/gone", payload(3, [])).members(&names), died);
    stage.restart(false);

    assert_eq!(stage.send("NDEATH/n", bd_seq(4)), Given::default());
    assert_eq!(stage.stepper.take_findings().unwrap().stale_deaths, 1);
    let died = json!([
        [null, "a", null, "bad", null],
        [null, "bdSeq", null, "bad", null],
        ["d", "b", null, "bad", null],
    ]);
    assert_eq!(stage.send("NDEATH/n", [payload(0, []), bd_seq(5)].concat()).members(&names), died);
    stage.restart(false);
    assert_eq!(stage.send("NDEATH/n", bd_seq(5)), Given::default());
    assert_has(stage.send("DDATA/n/d", data(4, &[(0, 1)])).reason(), "no birth is held");
}

#[test]
fn a_death_with_the_next_bd_seq_is_not_stale() {
    for (born, died) in [(0, 1), (255, 0), (255, 256)] {
        let mut stage = stage("");
        stage.send("NBIRTH/n", [birth(0, ["a"]), bd_seq(born)].concat());
        let nulls = stage.send("NDEATH/n", bd_seq(died)).values();
        assert_eq!(nulls, json!([["a", null], ["bdSeq", null]]));
    }
}

#[test]
fn a_gap_in_seq_is_counted_once_and_calls_for_a_birth() {
    let mut stage = stage("");
    stage.send("NBIRTH/n", birth(254, ["a"]));
    stage.send("DBIRTH/n/d", birth(255, ["b"]));
    stage.send("NBIRTH/m", birth(7, ["c"]));
    [0, 1, 1, 2].into_iter().for_each(|seq| drop(stage.send("NDATA/n", data(seq, &[(0, 1)]))));
    let findings = stage.stepper.take_findings().unwrap();
    assert_eq!((findings.sequence_gaps, findings.missing_births.len()), (0, 0));

    stage.restart(false);
    for seq in [5, 6] {
        assert_eq!(stage.send("DDATA/n/d", data(seq, &[(0, 1)])).values(), json!([["b", 1]]));
    }
    let findings = stage.stepper.take_findings().unwrap();
    assert_eq!((findings.sequence_gaps, findings.last_gap.unwrap()), (1, "g/n: 5 after 2".into()));
    assert_eq!(Vec::from_iter(findings.missing_births), ["g/n"]);
}

#[test]
fn a_birth_that_has_come_since_is_not_missing() {
    let mut stage = stage("");
    stage.send("NDATA/n", data(1, &[(0, 1)]));
    stage.send("NDATA/m", data(1, &[(0, 1)]));
    stage.send("NBIRTH/n", birth(0, ["a"]));
    assert_eq!(Vec::from_iter(stage.stepper.take_findings().unwrap().missing_births), ["g/m"]);
}

#[test]
fn a_flood_of_new_nodes_leaves_a_working_nodes_birth() {
    let mut stage = stage("");
    stage.derived.max_keys = 20;
    stage.restart(true);
    stage.send("NBIRTH/n", birth(0, ["a"]));
    stage.send("NDATA/n", data(1, &[(0, 1)]));
    (0..100).for_each(|node| drop(stage.send(&format!("NBIRTH/{node}"), birth(0, ["x"]))));
    assert_eq!((stage.stepper.keys(), stage.stepper.take_evictions()), (20, 81));
    stage.restart(false);
    assert_eq!(stage.send("NDATA/n", data(2, &[(0, 2)])).values(), json!([["a", 2]]));
    assert_has(stage.send("NDATA/0", data(1, &[(0, 2)])).reason(), "no birth is held");
}

#[test]
fn births_give_way_once_they_take_64_mib() {
    let mut stage = stage("");
    // Their datatype is unknown, which spares the test their events.
    let metric =
        |alias| named(&format!("{alias:01000}")).number(2, alias).number(4, 99).number(10, 0);
    let large = payload(0, (0..10_000).map(metric));
    (0..7).for_each(|node| drop(stage.send(&format!("NBIRTH/{node}"), &large)));
    assert_eq!((stage.stepper.keys(), stage.stepper.take_evictions()), (6, 1));
    assert_has(stage.send("NDATA/0", data(1, &[(0, 2)])).reason(), "no birth is held");
}
