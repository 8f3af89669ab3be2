//! The JSON Schema, as an editor would use it.

use std::fs;

use serde_json::{Value, json};

use crate::{in_project, manual, reference, thadam};

const REGENERATE: &str = "THADAM_REGENERATE=1 cargo test --test configuration up_to_date";

fn printed() -> String {
    thadam().exec(&["schema"]).expect_code(0).stdout
}

fn assert_up_to_date(file: &str, wanted: &str) {
    if std::env::var_os("THADAM_REGENERATE").is_some() {
        fs::write(in_project(file), wanted).unwrap();
    }
    let held = fs::read_to_string(in_project(file)).unwrap_or_default();
    assert!(held == wanted, "{file} is out of date; run `{REGENERATE}`");
}

#[test]
fn the_schema_file_is_up_to_date() {
    assert_up_to_date("schemas/config.schema.json", &printed());
}

#[test]
fn the_reference_is_up_to_date() {
    let page = fs::read_to_string(in_project("docs/configuration.md")).unwrap();
    let marker = format!("<!-- The rest is generated: {REGENERATE} -->\n");
    let (written, _) = page.split_once(&marker).expect("the page has its marker");
    let generated = reference::markdown(&serde_json::from_str(&printed()).unwrap());
    assert!(!generated.contains("|  |\n"), "a key has no doc comment:\n{generated}");
    assert_up_to_date("docs/configuration.md", &format!("{written}{marker}{generated}"));
}

fn checker() -> impl Fn(&Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:config", serde_json::from_str(&printed()).unwrap()).unwrap();
    let index = compiler.compile("urn:config", &mut schemas).unwrap();
    move |config| schemas.validate(config, index).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_schema_accepts_every_example_of_the_manual() {
    let check = checker();
    for (page, text) in manual::configs() {
        let mut config: serde_yaml::Value = serde_yaml::from_str(&text).unwrap();
        config.apply_merge().unwrap();
        let verdict = check(&serde_json::to_value(config).unwrap());
        verdict.unwrap_or_else(|error| panic!("{page}: {error}"));
    }
}

#[test]
fn the_schema_and_validate_agree() {
    let (check, thadam) = (checker(), thadam());
    let reference = |default: &str| json!(format!("${{env:UNSET:-{default}}}"));
    let field = |member: Value| json!([{ "name": "a", "type": "f64", "min": member }]);
    for (pointer, value, is_good) in [
        ("/sinks/0/config/qos", json!(0), true),
        ("/sinks/0/config/qos", reference("0"), true),
        ("/sinks/0/config/retain", reference("true"), true),
        ("/sinks/0/config/protocol", reference("v5"), true),
        ("/sinks/0/config/keep_alive", json!(30), true),
        ("/sinks/0/config/keep_alive", json!("1m"), true),
        ("/sinks/0/config/datasets", json!(["imu"]), true),
        ("/sinks/0/kind", json!("mqtt-publish"), true),
        ("/sinks/0/kind", reference("mqtt_publish"), true),
        ("/sinks/0/id", reference("out"), true),
        ("/sources/0/config/topics", json!(["a", { "filter": "b", "qos": reference("0") }]), true),
        ("/datasets/0/fields", field(reference("-1.5")), true),
        ("/wal", json!({ "on_full": reference("block"), "max_disk": 5_000_000 }), true),
        ("/version", json!(2), false),
        ("/pipelines", json!({}), false),
        ("/wal", json!({ "on_full": "drop" }), false),
        ("/admin", json!({}), false),
        ("/sinks/0/id", json!("../x"), false),
        ("/sinks/0/kind", json!("mqtt"), false),
        ("/sinks/0/kind", json!("kafka"), false),
        ("/sinks/0/config", json!({}), false),
        ("/sinks/0/config/qos", json!(2), false),
        ("/sinks/0/config/qos", json!("one"), false),
        ("/sinks/0/config/retain", json!("yes"), false),
        ("/sinks/0/config/protocol", json!("v4"), false),
        ("/sinks/0/config/topics", json!(["a"]), false),
        ("/sinks/0/config/tls", json!({ "certificate": "a" }), false),
        ("/sinks/0/config/datasets", json!("imu"), false),
        ("/sources/0/config/datasets", json!(["imu"]), false),
        ("/sources/0/config/topics", json!([{ "filter": "b", "qso": 0 }]), false),
        ("/datasets/0/time", json!({ "field": "/t" }), false),
        ("/datasets/0/fields", field(json!("low")), false),
    ] {
        let mut config: Value = serde_yaml::from_str(&crate::starter()).unwrap();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        config.pointer_mut(parent).unwrap()[key] = value.clone();
        let verdict = check(&config);
        assert_eq!(verdict.is_ok(), is_good, "{pointer}: {value}: {verdict:?}");
        thadam.write("c.json", config.to_string());
        let outcome = thadam.exec(&["validate", "c.json"]);
        assert_eq!(
            outcome.code,
            Some(if is_good { 0 } else { 2 }),
            "{pointer}: {value}: {}",
            outcome.stderr
        );
    }
}
