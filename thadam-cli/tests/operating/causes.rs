//! The summary with which `quarantine list` starts.

use conformance::{Thadam, assert_has};

use crate::fixture::{CONFIG, HOSTILE, assert_harmless, files};

/// Runs `lines` through a dataset with these keys, and returns the pipeline.
fn rejecting(keys: &str, lines: impl IntoIterator<Item = String>) -> Thadam {
    let thadam = files("in.jsonl", "out.jsonl");
    thadam.write(CONFIG, thadam.read(CONFIG).replace("fields: [{ name: n, type: i32 }]", keys));
    thadam.write("in.jsonl", lines.into_iter().map(|line| line + "\n").collect::<String>());
    thadam.exec(&["run", CONFIG]).expect_code(0);
    thadam
}

fn list(thadam: &Thadam, flags: &[&str]) -> String {
    thadam.exec(&[&["quarantine", "list", CONFIG], flags].concat()).expect_code(0).stdout
}

/// The count and the cause of each row.
fn summary(listed: &str) -> Vec<(u64, &str)> {
    let rows = listed.lines().skip(1).take_while(|line| !line.is_empty());
    let count = |row: &str| row.split_whitespace().nth(1).unwrap().parse().unwrap();
    rows.map(|row| (count(row), row.split_once(" ago  ").unwrap().1)).collect()
}

#[test]
fn entries_that_differ_only_in_a_value_have_one_cause_and_one_example() {
    let texts = (0..60).map(|n| format!(r#"{{"n":"word{n}"}}"#));
    let large = (0..30).map(|n| format!(r#"{{"n":9999999999{n}}}"#));
    let broken = (0..4).map(|n| format!("{}oops{n}", "[".repeat(n)));
    let thadam = rejecting("fields: [{ name: n, type: i32 }]", broken.chain(large).chain(texts));

    let listed = list(&thadam, &[]);
    let rows = summary(&listed);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.0)), [60, 30, 4], "{listed}");
    assert_eq!(rows[1].1, "field `n` is outside its type's range of -2147483648 to 2147483647");
    assert_eq!(rows[2].1, "the payload is not JSON");
    assert_has(&listed, r#"{"n":"word0"}"#);
    assert!(listed.lines().count() <= 30, "{listed}");

    assert_has(&listed, "thadam quarantine list thadam.yaml --all");
    assert_eq!(list(&thadam, &["--all"]).matches("\n  reason ").count(), 94);
    assert_eq!(list(&thadam, &["--json"]).lines().count(), 94);
}

#[test]
fn a_cause_quotes_no_value_whatever_the_value_holds() {
    let values = ["SECRET", "a, which SECRET", "` SECRET `", "x` is y, which SECRET", "1: SECRET"];
    let values = values.into_iter().chain(["; SECRET", "{SECRET", HOSTILE]);
    for (keys, line) in [
        ("fields: [{ name: n, type: i32 }]", r#"{"n":@}"#),
        ("fields: [{ name: n, type: 'list<bool>' }]", r#"{"n":[true,@]}"#),
        ("fields: [{ name: n, type: i32, from: /a/b, required: true }]", r#"{"a":@}"#),
        ("time: { field: /t, unit: s }", r#"{"t":@}"#),
        ("quality: { field: /q }", r#"{"q":@}"#),
        ("identity: { id: '{/id}' }", r#"{"id":[@]}"#),
        ("explode: { path: /a }", r#"{"a":@}"#),
        ("explode: { path: '' }, fields: [{ name: n, type: u8 }]", r#"[{"n":@},{"n":@}]"#),
        ("decode: json", "{@"),
    ] {
        let quoted = values.clone().map(|value| serde_json::to_string(value).unwrap());
        let listed = list(&rejecting(keys, quoted.map(|value| line.replace('@', &value))), &[]);
        assert_harmless(&listed);
        let rows = summary(&listed);
        assert!(matches!(rows.len(), 1 | 2), "{listed}");
        for (_, cause) in rows {
            assert!(!cause.contains("SECRET") && cause.split(' ').count() > 3, "{listed}");
        }
    }
}
