//! Config files as people and programs save them.

use std::fs;

use tempfile::TempDir;
use thadam_core::config::{Position, Problems, StorageConfig};

use crate::{GOOD, assert_errors, edited, errors, setting, valid, with_sink_keys};

pub fn load(bytes: impl AsRef<[u8]>) -> Result<StorageConfig, Problems> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("line.yaml"), bytes).unwrap();
    StorageConfig::load(&folder.path().join("line.yaml"))
}

#[test]
fn a_bom_and_other_line_endings_change_nothing() {
    let wrong = edited(&[("version: 1", "version: 3"), ("broker: far", "brokre: far")]);
    for ending in ["\r\n", "\r", " \n"] {
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', ending));
        assert_eq!(load(saved(GOOD)).unwrap().name, "line-3");
        assert_eq!(errors(&saved(&wrong)).0, errors(&wrong).0);
    }
}

#[test]
fn json_is_read_and_located() {
    let config: serde_json::Value = serde_yaml::from_str(GOOD).unwrap();
    for text in [format!("{config}"), format!("{config:#}").replace("  ", "\t")] {
        assert_eq!(valid(&text).storage.name, "line-3");
        assert_errors(&text.replace("\"tap\"", "\"tpa\""), &[("\"tpa\"", "did you mean")]);
    }
}

#[test]
fn json_is_read_as_programs_write_it() {
    let config = serde_yaml::from_str::<serde_json::Value>(GOOD).unwrap().to_string();
    let escaped = config.replace("line-3", r"\u00e9 \ud83d\ude00 \\ud83d\\ude00 \/");
    assert_eq!(valid(&escaped).storage.name, r"é 😀 \ud83d\ude00 /");
    valid(&config.replace(r#""version":1"#, r#""version":1.0"#));
    let commented = format!("// exported\n{{\n  {}", config[1..].replace(':', ": "));
    assert_errors(&commented, &[(":", "a comment starts with `#`")]);
}

#[test]
fn other_encodings_are_named() {
    for text in [format!("\u{feff}{GOOD}"), GOOD.to_owned()] {
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(load(utf16).unwrap_err().to_string().contains("save it as UTF-8"));
    }
    let latin1 = load(b"version: 1\n# K\xfchler\n").unwrap_err();
    assert_eq!(latin1.0[0].position, Some(Position { line: 2, column: 4 }));
}

#[test]
fn a_control_character_is_located() {
    assert_errors(&edited(&[("broker: far", "broker: f\u{1b}ar")]), &[("\u{1b}", "control")]);
}

#[test]
fn a_tab_in_the_indentation_is_named() {
    assert_errors(&edited(&[("    kind: tap", "\tkind: tap")]), &[("\t", "indent with spaces")]);
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    assert_errors(&format!("```yaml\n{GOOD}```\n"), &[("```", "backticks")]);
    assert_errors(&edited(&[("version: ", "version:\u{a0}")]), &[(":", "no-break space")]);
    assert_errors(&edited(&[("kind: tap", "kind: tap\u{a0}")]), &[("tap", r"`tap\u{a0}`")]);
    assert_errors(&format!("// line 3\n{GOOD}"), &[(":", "a comment starts with `#`")]);
    assert_errors(&with_sink_keys(&["window: '5'"]), &[("'5'", "without quotes")]);
    assert_errors(&with_sink_keys(&["window: 5.0"]), &[("5.0", "found a decimal number")]);
}

#[test]
fn a_file_with_no_config_in_it_says_so() {
    for text in ["", "\n", "# nothing\n", "\u{feff}", "---\n"] {
        assert!(
            errors(text).to_string().starts_with("/tmp/plant/line.yaml:1:1: the config is empty")
        );
    }
    assert_errors("- a\n", &[("-", "expected a mapping")]);
    let missing = StorageConfig::load("/tmp/plant/none.yaml".as_ref()).unwrap_err().to_string();
    assert!(missing.starts_with("/tmp/plant/none.yaml: cannot read the config"), "{missing}");
}

#[test]
fn a_second_document_is_refused() {
    valid(&format!("---\n{GOOD}...\n"));
    assert_errors(&format!("{GOOD}---\nwal: {{}}\n"), &[("", "more than one")]);
}

#[test]
fn a_repeated_key_is_an_error_among_the_others() {
    assert_errors(
        &with_sink_keys(&["broker: again", "window: x"]),
        &[("broker: again", "written twice; the first is on line 15"), ("x", "a whole number")],
    );
}

#[test]
fn merged_keys_give_way_to_written_ones() {
    let text = edited(&[("broker: near,", "<<: &shared { broker: near, client_id: in },")]);
    let text = format!("{text}      <<: [{{ client_id: first }}, *shared]\n");
    assert_eq!(setting(&valid(&text), "client_id"), "first");
    assert_errors(&with_sink_keys(&["<<: 5"]), &[("5", "takes a mapping")]);
}

#[test]
fn a_mistake_under_an_anchor_is_shown_once_at_the_anchor() {
    let text = with_sink_keys(&["tls: &tls { cert: a, kye: b }"])
        + "  - { id: two, kind: drain_pipe, config: { broker: b, topic: t, tls: *tls } }";
    assert_errors(&text, &[("kye", "did you mean `key`?")]);
}
