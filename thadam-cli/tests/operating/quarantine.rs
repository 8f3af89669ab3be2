use conformance::{Output, assert_has};
use serde_json::{Value, json};

use crate::fixture::{CONFIG, Fixture, HOSTILE, assert_harmless, files};

const ARCHIVE: &str = "  - { id: archive, kind: file, config: { path: archive.jsonl } }";

fn entries(fixture: &Fixture) -> Vec<Value> {
    fixture.ask("quarantine list --json", 0).json_lines()
}

/// Leaves two entries for each sink, and the pipeline running.
fn reject_two(fixture: &Fixture) -> conformance::Process {
    let running = fixture.start_ready();
    fixture.send_bad("seven");
    fixture.send_bad("eight");
    fixture.wait_status(|status| {
        let sinks = status["sinks"].as_array().unwrap();
        sinks.iter().all(|sink| sink["quarantined"] == 2 && sink["waiting"] == 0)
    });
    running
}

#[test]
fn the_list_gives_the_reason_and_the_bytes_whether_or_not_the_pipeline_runs() {
    let fixture = Fixture::new();
    let mut running = fixture.start_ready();
    let payloads =
        [json!({ "n": "seven" }).to_string().into_bytes(), HOSTILE.into(), vec![0xff, 0]];
    fixture.robots.publish_all("robots/r7/imu", payloads).unwrap();
    fixture.wait_sink("quarantined", 3);
    let listed = entries(&fixture);
    running.terminate();
    assert_eq!(entries(&fixture), listed);

    for (member, value) in [("sink", "uplink"), ("dataset", "imu"), ("topic", "robots/r7/imu")] {
        assert_eq!(listed[0][member], value);
    }
    assert_has(listed[0]["reason"].as_str().unwrap(), "seven");
    assert_eq!(listed[1]["payload"], HOSTILE);
    assert_eq!((listed[2].get("payload"), &listed[2]["payload_base64"]), (None, &json!("/wA=")));

    let text = fixture.ask("quarantine list", 0).stdout;
    assert_has(&text, listed[0]["id"].as_str().unwrap());
    assert_has(&text, "3 entries. Once the cause is mended: thadam quarantine retry thadam.yaml");
    assert_harmless(&(text + &fixture.ask("quarantine list --json", 0).stdout));
}

#[test]
fn a_long_payload_is_shown_whole_only_for_one_entry() {
    let (thadam, payload) = (files("in.jsonl", "out.jsonl"), "é".repeat(2000));
    thadam.write("in.jsonl", &payload);
    thadam.exec(&["run", CONFIG]).expect_code(0);
    let all = thadam.exec(&["quarantine", "list", CONFIG]).stdout;
    assert_has(&all, "é...(4,000 bytes)");
    let id = &all.split("\n\n").nth(1).unwrap()[..8];
    assert_has(&thadam.exec(&["quarantine", "list", CONFIG, "--id", id]).stdout, &payload);
}

#[test]
fn a_retry_tells_how_it_came_out_and_sends_one_event_to_one_sink() {
    let fixture = Fixture::new().with(ARCHIVE);
    let mut running = reject_two(&fixture);
    let unmended = fixture.ask("quarantine retry --sink uplink", 1).stdout;
    assert_has(&unmended, "Rejected 2 entries again");
    assert_has(&unmended, "eight");

    fixture.edit("type: i32", "type: str");
    running.terminate();
    let _running = fixture.start_ready();
    let listed = fixture.ask("quarantine list --sink uplink --json", 0).json_lines();
    let id = listed[1]["id"].as_str().unwrap();
    assert_eq!(
        fixture.ask(&format!("quarantine retry --id {id}"), 0).stdout,
        "Delivered 1 entry.\n"
    );
    assert_eq!(fixture.envelopes(1)[0]["n"], "eight");
    assert_eq!((entries(&fixture).len(), fixture.read("archive.jsonl")), (3, String::new()));

    let rest = fixture.ask("quarantine retry --json", 0).json();
    assert_eq!([&rest["retried"], &rest["delivered"], &rest["rejected"]], [3, 3, 0]);
    assert_eq!(fixture.json_lines("archive.jsonl").len(), 2);
    assert_eq!(fixture.ask("quarantine retry", 0).stdout, "No entries to retry.\n");
}

#[test]
fn a_retry_waits_for_the_next_start_and_for_the_uplink() {
    let fixture = Fixture::new();
    reject_two(&fixture).terminate();
    fixture.edit("type: i32", "type: str");
    assert_has(&fixture.ask("quarantine retry", 0).stdout, "2 entries will be retried at the next");
    assert_has(&fixture.ask("quarantine list", 0).stdout, "(to be retried)");

    fixture.uplink.cut();
    let _running = fixture.start();
    fixture.wait_status(|status| status["sinks"][0]["last_error"].is_string());
    assert_has(&fixture.ask("quarantine retry", 0).stdout, "Sink uplink (retrying): ");
    fixture.uplink.restore().unwrap();
    assert_eq!(fixture.envelopes(2)[0]["n"], "seven");
    fixture.wait_sink("quarantined", 0);
}

#[test]
fn a_retry_that_no_dataset_takes_is_not_called_delivered() {
    let fixture = Fixture::new();
    reject_two(&fixture).terminate();
    fixture.edit("robots/+/imu", "robots/+/gps");
    let _running = fixture.start_ready();
    let outcome = fixture.ask("quarantine retry --json", 1).json();
    assert_eq!([&outcome["delivered"], &outcome["rejected"], &outcome["unmatched"]], [0, 2, 2]);
}

#[test]
fn a_purge_needs_a_yes_and_takes_only_what_is_selected() {
    let fixture = Fixture::new().with(ARCHIVE);
    let mut running = reject_two(&fixture);
    let piped = fixture.exec_with_input(&["quarantine", "purge", CONFIG], "y\n").expect_code(2);
    assert_has(&piped.stderr, "add --yes to delete 4 entries");

    let before = entries(&fixture);
    let by_id = format!("quarantine purge --yes --id {}", before[0]["id"].as_str().unwrap());
    assert_eq!(fixture.ask(&by_id, 0).stdout, "Purged 1 entry.\n");
    assert_eq!(entries(&fixture), before[1..]);

    running.terminate();
    assert_eq!(fixture.ask("quarantine purge --yes --json --sink uplink", 0).json()["purged"], 2);
    assert_eq!(entries(&fixture), before[1..2]);
}

#[test]
fn a_wrong_sink_or_id_is_named_and_changes_nothing() {
    let fixture = Fixture::new();
    let mut running = reject_two(&fixture);
    let before = entries(&fixture);
    for _running_and_then_stopped in 0..2 {
        for action in ["list", "retry", "purge --yes"] {
            for (option, advice) in [
                ("--sink uplnk", "its sinks are: uplink"),
                ("--id 12", "is not an entry's id"),
                ("--id 0123456789abcdef", "has no entry"),
            ] {
                assert_has(
                    &fixture.ask(&format!("quarantine {action} {option}"), 2).stderr,
                    advice,
                );
            }
        }
        assert_eq!(entries(&fixture), before);
        running.kill();
    }
}

#[test]
fn the_entries_of_a_renamed_sink_are_shown_and_retried_under_its_new_id_on_request() {
    let fixture = Fixture::new().with(ARCHIVE);
    reject_two(&fixture).terminate();
    fixture.edit("id: uplink", "id: cloud");
    fixture.edit("type: i32", "type: str");
    // The new id must not find the messages in the WAL.
    for folder in ["data/wal", "data/cursors"] {
        std::fs::remove_dir_all(fixture.path(folder)).unwrap();
    }
    let _running = fixture.start_ready();
    assert_eq!(fixture.status()["removed_sinks"], json!([{ "id": "uplink", "quarantined": 2 }]));
    let advice = "thadam quarantine retry thadam.yaml --sink uplink --to NEW_ID";
    assert_has(&fixture.ask("status", 0).stdout, advice);
    assert_has(&fixture.ask("quarantine retry", 0).stdout, advice);
    for (options, refusal) in [
        ("--sink uplink", "add --to"),
        ("--sink uplink --to clod", "no sink `clod`"),
        ("--sink archive --to cloud", "still has the sink `archive`"),
    ] {
        assert_has(&fixture.ask(&format!("quarantine retry {options}"), 2).stderr, refusal);
    }

    let retried = fixture.ask("quarantine retry --sink uplink --to cloud", 0).stdout;
    assert_eq!(retried, "Delivered 2 entries.\n");
    assert_eq!(fixture.envelopes(2)[1]["n"], "eight");
    assert_eq!((entries(&fixture).len(), &fixture.status()["removed_sinks"]), (0, &json!([])));
}

#[test]
fn status_gives_the_replay_that_fetches_what_was_dropped() {
    let thadam = files("in.jsonl", "out.jsonl");
    thadam.write(CONFIG, thadam.read(CONFIG) + "quarantine: { max_disk: 64KiB }\n");
    thadam.write("in.jsonl", format!("{}\n", json!({ "n": "x".repeat(70_000) })));
    thadam.exec(&["run", CONFIG]).expect_code(0);
    let status = thadam.exec(&["status", CONFIG]).stdout;
    assert_has(&status, "1 event dropped");
    let (_, replay) = status.lines().find_map(|line| line.split_once("for: thadam ")).unwrap();

    thadam.write(CONFIG, thadam.read(CONFIG).replace("i32", "str"));
    thadam.exec(&replay.split(' ').collect::<Vec<_>>()).expect_code(0);
    thadam.exec(&["run", CONFIG]).expect_code(0);
    assert_eq!(thadam.json_lines("out.jsonl").len(), 1);
    assert!(!thadam.exec(&["status", CONFIG]).stdout.contains("replay"));
}

#[test]
fn a_list_that_is_short_of_a_damaged_file_says_so_and_fails() {
    let thadam = files("in.jsonl", "out.jsonl");
    thadam.write("in.jsonl", "x\n");
    thadam.exec(&["run", CONFIG]).expect_code(0);
    let file = thadam.path("data/quarantine/out").read_dir().unwrap().next().unwrap().unwrap();
    std::fs::write(file.path(), "damaged").unwrap();
    for action in ["list", "retry"] {
        let output = thadam.exec(&["quarantine", action, CONFIG]).expect_code(1);
        assert_has(&output.stderr, "is damaged");
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn a_data_directory_knows_the_name_as_it_is_written() {
    let thadam = files("in.jsonl", "out.jsonl");
    let config = thadam.read(CONFIG);
    let named = |name: &str| thadam.write(CONFIG, config.replace("name: files", name));
    let run = |value: &str| Output::of(thadam.command(&["run", CONFIG]).env("BOX", value), "");
    let leave_a_retry =
        || Output::of(thadam.command(&["quarantine", "retry", CONFIG]).env("BOX", "any"), "");
    thadam.write("in.jsonl", "x\n");
    named("name: '${env:BOX}'");
    run("one").expect_code(0);
    leave_a_retry().expect_code(0);
    run("two").expect_code(0);

    leave_a_retry().expect_code(0);
    named("name: two");
    assert_has(&run("two").expect_code(2).stderr, "pipeline.renamed_from to `${env:BOX}`");
    named("name: two, renamed_from: '${env:BOX}'");
    thadam.exec(&["run", CONFIG]).expect_code(0);
}

#[test]
fn what_a_filter_leaves_out_is_counted_and_a_retry_that_filters_an_entry_ends_it() {
    let fixture = Fixture::new();
    reject_two(&fixture).terminate();
    fixture.edit("type: i32 }]", "type: str }]\n    where: n != 'seven' && n != '0'");
    fixture.edit("'robots/+/imu' }", "'robots/+/imu', where: _payload != '' }");
    let _running = fixture.start_ready();

    let report = fixture.ask("quarantine retry --json", 0).json();
    let counts = ["retried", "delivered", "filtered", "rejected", "pending"].map(|it| &report[it]);
    assert_eq!(counts, [2, 1, 1, 0, 0]);
    assert!(entries(&fixture).is_empty());

    fixture.robots.publish("robots/r7/imu", "").unwrap();
    fixture.send(0..2);
    fixture.wait_status(|status| {
        ["delivered", "filtered", "rejected", "waiting"].map(|it| &status["sinks"][0][it])
            == [2, 3, 0, 0]
    });
    assert_has(&fixture.ask("status", 0).stdout, "3 events filtered");
    let sent = fixture.envelopes(2);
    assert_eq!([&sent[0]["n"], &sent[1]["n"]], ["eight", "1"]);
}
