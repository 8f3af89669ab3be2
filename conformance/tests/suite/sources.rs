//! The suite passes a sound source, and fails each that is broken on purpose.

use std::time::Duration;

use conformance::suite::source::{Case, Suite};

use crate::memory_source::{Defect, Input, Memory};

#[test]
fn a_sound_source_that_acknowledges_passes() {
    Suite::new(|| Memory::new(Input::Queue, None)).run();
}

#[test]
fn a_sound_source_that_remembers_its_position_passes() {
    Suite::new(|| Memory::new(Input::File, None)).run();
}

#[test]
#[should_panic(expected = "the source does not conform:\nFidelity: ")]
fn a_run_names_the_case_that_failed() {
    Suite::new(|| Memory::new(Input::Queue, Some(Defect::Reorders))).run();
}

macro_rules! broken_sources {
    ($($test:ident: $input:ident $defect:ident fails $case:ident with $complaint:literal;)*) => {$(
        #[test]
        fn $test() {
            // The input is in memory, so what has not arrived by then never will.
            let suite = Suite::new(|| Memory::new(Input::$input, Some(Defect::$defect)));
            let verdict = suite.patience(Duration::from_secs(2)).check(Case::$case);
            let error = format!("{:#}", verdict.expect_err("the suite passed a broken source"));
            assert!(error.contains($complaint), "{error}");
        }
    )*};
}

broken_sources! {
    changing_a_payload_fails: Queue ChangesPayloads fails Fidelity with "not sent like this";
    reordering_fails: Queue Reorders fails Fidelity with "0 is lost or late";
    holding_a_lone_message_fails: Queue HoldsALoneMessage fails Fidelity with "1 messages were never captured";
    never_acknowledging_fails: Queue NeverAcknowledges fails Fidelity with "never acknowledged";
    acknowledging_early_fails: Queue AcknowledgesEarly fails AcknowledgeAfterSync with "only 5 synced";
    remembering_early_fails: File AcknowledgesEarly fails AcknowledgeAfterSync with "20 messages were never captured";
    gathering_without_bound_fails: Queue IgnoresIsFull fails FullWal with "`is_full`";
    giving_up_on_a_full_wal_fails: Queue FailsWhenHeld fails FullWal with "took too long";
    ignoring_the_budget_fails: Queue Overdraws fails FullWal with "beyond the budget";
    acknowledging_what_a_stop_discards_fails: Queue AcknowledgesInClose fails StopOnFullWal with "only 5 synced";
    remembering_what_a_stop_discards_fails: File AcknowledgesInClose fails StopOnFullWal with "200 messages were never captured";
    hanging_in_close_fails: Queue HangsInClose fails Close with "`close` did not end";
    opening_only_once_fails: Queue OpensOnce fails Close with "opened before";
    starting_over_fails: File NeverAcknowledges fails Resume with "captured twice";
    skipping_what_came_meanwhile_fails: File SkipsTheBacklog fails Resume with "50 messages were never captured";
    relying_on_close_fails: File NeedsClose fails Crash with "50 messages were never captured";
}
