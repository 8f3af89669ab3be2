//! From a device that nobody knows to typed events, with a pipeline that has only a source.

use conformance::{Port, Publisher, Thadam, assert_has};

use crate::fixture::{BINARY, CONFIG, tail, wait_for_lines};

#[test]
fn a_source_alone_captures_and_three_commands_lead_to_its_dataset() {
    let port = Port::reserve().unwrap();
    let address = port.address();
    let thadam = Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: new, data_dir: data }}
sources: [{{ id: fleet, kind: mqtt_listen, config: {{ listen: '{address}' }} }}]
"
    ));
    let tail = tail(&thadam, &[]);
    for (run, (topic, temp)) in
        [("robots/r7/imu", "43"), ("robots/r8/imu", "41.5")].iter().enumerate()
    {
        let mut running = thadam.start();
        thadam.wait_ready();
        let device = Publisher::connect(address).unwrap();
        device.publish(topic, format!(r#"{{"temp":{temp}}}"#)).unwrap();
        assert_has(&wait_for_lines(&tail, run + 1)[run], topic);
        tail.wait_for_log("has started");
        assert!(running.terminate().success());
        tail.wait_for_log("has stopped");
    }
    let topics = thadam.exec(&["topics", CONFIG]).expect_code(0).stdout;
    assert_has(&topics, "thadam draft thadam.yaml --topic 'robots/+/imu'");

    let _running = thadam.start();
    thadam.wait_ready();
    // A key with nothing under it is valid, so that the draft can be appended to it.
    let sink = "sinks: [{ id: out, kind: file, config: { path: out.jsonl } }]";
    thadam.write(CONFIG, format!("{}{sink}\ndatasets:\n", thadam.read(CONFIG)));
    let item = thadam.exec(&["draft", CONFIG, "--topic", "robots/+/imu"]).expect_code(0).stdout;
    thadam.write(CONFIG, thadam.read(CONFIG) + &item);
    thadam.exec(&["reload", CONFIG]).expect_code(0);
    thadam.wait_status(|status| status["sinks"][0]["delivered"] == 2);
    let event = &thadam.json_lines("out.jsonl")[1];
    assert!(event["robot"] == "r8" && event["temp"] == 41.5, "{event}");
}
