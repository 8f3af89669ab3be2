//! What is `good` when a birth may have been lost.

use super::*;

/// The node `n` and its device `d` have been born, and the last `seq` is 1.
fn born() -> Stage {
    let mut stage = stage("");
    stage.send("NBIRTH/n", [birth(0, ["a", "b"]), bd_seq(0)].concat());
    stage.send("DBIRTH/n/d", birth(1, ["c"]));
    stage
}

/// The quality of the one event.
#[track_caller]
fn quality(stage: &mut Stage, topic: &str, payload: Vec<u8>) -> Value {
    let given = stage.send(topic, payload);
    assert_eq!(given.envelopes.len(), 1, "{given:?}");
    member_of(&given.envelopes[0], "_quality_status")
}

#[test]
fn after_seq_starts_over_or_leaps_an_alias_is_uncertain_until_the_next_birth() {
    for (seq, save_all) in [(1, false), (8, true), (200, false)] {
        let mut stage = born();
        stage.send("NBIRTH/other", birth(0, ["x"]));
        (2..=3).for_each(|seq| drop(stage.send("NDATA/n", data(seq, &[(0, 1)]))));
        stage.restart(save_all);
        assert_eq!(quality(&mut stage, "NDATA/n", data(seq, &[(0, 1)])), "uncertain");
        let findings = stage.stepper.take_findings().unwrap();
        let cause = format!("g/n: `seq` {seq} after 3");
        assert_eq!((findings.values_in_doubt, findings.new_doubt), (1, Some(cause)));

        stage.restart(save_all);
        assert_eq!(quality(&mut stage, "DDATA/n/d", data(seq + 1, &[(0, 1)])), "uncertain");
        assert_eq!(quality(&mut stage, "NDATA/other", data(1, &[(0, 1)])), "good");
        // The first request may have been lost too.
        assert_eq!(Vec::from_iter(stage.stepper.take_findings().unwrap().missing_births), ["g/n"]);

        stage.send("DBIRTH/n/d", birth(seq + 2, ["c"]));
        assert_eq!(quality(&mut stage, "DDATA/n/d", data(seq + 3, &[(0, 1)])), "good");
        assert_eq!(quality(&mut stage, "NDATA/n", data(seq + 4, &[(0, 1)])), "uncertain");
        stage.send("NBIRTH/n", birth(0, ["a"]));
        assert_eq!(quality(&mut stage, "NDATA/n", data(1, &[(0, 1)])), "good");
    }
}

#[test]
fn a_few_messages_that_are_lost_repeated_or_overtaken_leave_a_node_good() {
    let mut stage = stage("");
    stage.send("NBIRTH/n", birth(250, ["a"]));
    for seq in [252, 252, 254, 253, 255, 3, 4, 1, 0, 5] {
        assert_eq!(quality(&mut stage, "NDATA/n", data(seq, &[(0, 1)])), "good", "{seq}");
        stage.restart(false);
    }
    // That number has come already.
    assert_eq!(quality(&mut stage, "NDATA/n", data(1, &[(0, 1)])), "uncertain");
}

#[test]
fn a_message_that_cannot_be_read_does_not_hide_that_seq_started_over() {
    let mut stage = born();
    stage.send("NDATA/n", data(2, &[(0, 1)]));
    stage.send("NDATA/n", [0xff]).reason();
    assert_eq!(quality(&mut stage, "NDATA/n", data(1, &[(0, 1)])), "uncertain");
}

#[test]
fn a_metric_that_is_not_as_declared_puts_its_whole_message_and_its_node_in_doubt() {
    let signs = [
        aliased(9).number(10, 1),
        aliased(1).double(13, 1.5),
        aliased(1).number(4, DOUBLE).double(13, 1.5),
        named("a").number(2, 1).number(10, 1),
    ];
    for sign in signs {
        let mut stage = born();
        let given = stage.send("NDATA/n", payload(2, [aliased(0).number(10, 7), sign]));
        let all = given.members(&["metric", "value", "_quality_status"]);
        assert_eq!(all[0], json!(["a", 7, "uncertain"]));
        assert_eq!(given.envelopes.len() + given.reasons.len(), 2);
        assert_eq!(quality(&mut stage, "DDATA/n/d", data(3, &[(0, 1)])), "uncertain");
    }
}

#[test]
fn a_metric_that_says_its_own_name_and_type_needs_no_birth_to_be_good() {
    let mut stage = born();
    let typed = named("a").number(2, 0).number(4, INT16).number(10, 1);
    assert_eq!(quality(&mut stage, "NDATA/n", payload(100, [typed])), "good");
    let untyped = named("a").number(10, 1);
    assert_eq!(quality(&mut stage, "NDATA/n", payload(101, [untyped])), "uncertain");
}

#[test]
fn the_death_that_belongs_to_a_lost_birth_is_not_stale() {
    let mut stage = born();
    stage.send("NDATA/n", data(100, &[(0, 1)]));
    let died = stage.send("NDEATH/n", bd_seq(7)).members(&["metric", "_quality_status"]);
    assert_eq!(died, json!([["a", "bad"], ["b", "bad"], ["bdSeq", "bad"], ["c", "bad"]]));
}
