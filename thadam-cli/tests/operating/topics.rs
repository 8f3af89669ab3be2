//! `thadam topics`

use conformance::assert_has;
use serde_json::json;

use crate::fixture::Fixture;

#[test]
fn each_topic_has_its_count_and_its_datasets_whether_or_not_the_pipeline_runs() {
    let fixture = Fixture::new();
    let mut running = fixture.start_ready();
    assert_has(&fixture.ask("topics", 0).stdout, "no message yet");
    fixture.send(0..3);
    fixture.robots.publish("robots/r7/gps", "{}").unwrap();
    fixture.wait_status(|status| status["sources"][0]["captured"] == 4);
    let rows = || {
        let rows = fixture.ask("topics --json", 0).json_lines().into_iter();
        Vec::from_iter(rows.map(|it| json!([it["topic"], it["count"], it["qos"], it["datasets"]])))
    };
    let expected = [json!(["robots/r7/gps", 1, 1, []]), json!(["robots/r7/imu", 3, 1, ["imu"]])];
    assert_eq!(rows(), expected);
    running.terminate();
    assert_eq!(rows(), expected);
    let table = fixture.ask("topics", 0).stdout;
    assert_has(&table, "The pipeline is not running.");
    assert_has(&table, "thadam draft thadam.yaml --topic robots/r7/gps");
}
