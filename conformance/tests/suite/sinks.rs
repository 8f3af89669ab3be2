//! The suite passes a sound sink, and fails each that is broken on purpose.

use std::time::Duration;

use conformance::suite::{Case, Suite};

use crate::memory_sink::{Defect, Memory};

#[test]
fn a_sound_sink_passes() {
    Suite::new(|| Memory::new(None)).run();
}

#[test]
#[should_panic(expected = "Order: event")]
fn a_run_names_the_case_that_failed() {
    Suite::new(|| Memory::new(Some(Defect::Reorders))).run();
}

#[test]
fn a_case_that_the_target_cannot_stage_fails_unless_it_is_skipped() {
    let suite = Suite::new(|| Memory::new(None).without_silence());
    let error = suite.check(Case::WithheldAcknowledgement).unwrap_err().to_string();
    assert!(error.contains("skip this case by name"), "{error}");
    suite.skip(Case::WithheldAcknowledgement, "this test is of skipping").run();
}

#[test]
fn a_sound_sink_of_samples_passes() {
    Suite::new(|| Memory::new(None).with_samples()).run();
}

#[test]
fn a_sink_that_loses_changes_or_repeats_samples_fails() {
    for (defect, case, complaint) in [
        (Defect::DropsOne, Case::Fidelity, "never arrived"),
        (Defect::Rounds, Case::Fidelity, "arrived changed"),
        (Defect::Repeats, Case::Order, "too often"),
    ] {
        let suite = Suite::new(|| Memory::new(Some(defect)).with_samples());
        let verdict = suite.patience(Duration::from_millis(300)).check(case);
        let error = format!("{:#}", verdict.expect_err("the suite passed a broken sink"));
        assert!(error.contains(complaint), "{error}");
    }
}

macro_rules! broken_sinks {
    ($($test:ident: $defect:ident fails $case:ident with $complaint:literal;)*) => {$(
        #[test]
        fn $test() {
            // The destination is in memory, so what has not arrived at once never will.
            let suite = Suite::new(|| Memory::new(Some(Defect::$defect)));
            let verdict = suite.patience(Duration::from_millis(300)).check(Case::$case);
            let error = format!("{:#}", verdict.expect_err("the suite passed a broken sink"));
            assert!(error.contains($complaint), "{error}");
        }
    )*};
}

broken_sinks! {
    acknowledging_early_fails: AcknowledgesEarly fails WithheldAcknowledgement with "nothing had acknowledged";
    acknowledging_while_down_fails: AcknowledgesEarly fails Retry with "nothing had acknowledged";
    acknowledging_a_cut_batch_fails: AcknowledgesEarly fails CutMidBatch with "never arrived";
    dropping_an_event_fails: DropsOne fails Fidelity with "1 events that were reported delivered";
    truncating_a_large_batch_fails: TakesAThousand fails LargeBatch with "9000 events";
    reordering_fails: Reorders fails Order with "out of order";
    repeating_without_cause_fails: Repeats fails Order with "arrived twice";
    rounding_numbers_fails: Rounds fails Fidelity with "arrived changed";
    sending_something_for_nothing_fails: SendsAnEmptyRecord fails EmptyBatch with "not JSON";
    hiding_a_rejection_fails: HidesRejections fails Rejection with "should be rejected";
    sending_a_rejected_event_fails: SendsRejected fails Rejection with "should not have";
    skipping_a_retried_batch_fails: SkipsKnownIds fails Retry with "nothing had acknowledged";
    wiping_the_destination_at_the_start_fails: Wipes fails Restart with "never arrived";
    calling_an_outage_fatal_fails: AlwaysFatal fails Retry with "called fatal";
    calling_a_fatal_error_transient_fails: NeverFatal fails FatalError with "expected a fatal";
    the_wrong_class_fails: WrongClass fails ReportedClass with "should be AtLeastOnce";
    hanging_in_close_fails: HangsInClose fails Close with "`close` did not end";
    blocking_in_close_fails: BlocksInClose fails Close with "`close` did not end";
    staying_fatal_once_mended_fails: StaysFatal fails FatalError with "still no";
    losing_all_after_an_outage_fails: StaysDisconnected fails Restart with "never arrived";
}
