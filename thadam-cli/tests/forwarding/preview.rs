//! What `preview` shows of a raw message and of a pack.

use conformance::Thadam;

use crate::BINARY;

#[test]
fn preview_shows_a_raw_message_once_and_each_event_of_a_pack() {
    let thadam = Thadam::new(BINARY).with_config(
        "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: in, kind: file, config: { path: in } }]
datasets: [{ id: each, match: { source: in }, explode: { path: '' }, identity: { name: '{/name}' } }]
sinks:
  - { id: raw, kind: mqtt_forward, config: { url: 'mqtt://127.0.0.1:1', client_id: a } }
  - id: packed
    kind: mqtt_forward
    config:
      url: mqtt://127.0.0.1:1
      client_id: b
      topic: plant/{name}
      payload: record
      pack: { compression: zstd }
",
    );
    let message = r#"[{"name":"Inverter #2"}, {"name":"b"}]"#;
    let arguments = ["preview", Thadam::CONFIG, "--topic", "$in//a"];
    let text = thadam.exec_with_input(&arguments, message).expect_code(0).stdout;
    for (part, times) in [
        ("topic: $in//a\n", 1),
        (message, 1),
        ("sent: only once", 1),
        ("topic: plant/Inverter %232\n", 1),
        ("compression: zstd\n", 2),
        ("  {\"name\":\"b\"}\n", 1),
    ] {
        assert_eq!(text.matches(part).count(), times, "`{part}` in:\n{text}");
    }
}
