//! Files that would take too long, or too much memory, are refused at a stated limit.

use crate::files::load;
use crate::{GOOD, assert_problems, edited, errors, valid, with_sink_keys};

#[track_caller]
fn assert_refused(text: &str, limit: &str) {
    let message = errors(text).to_string();
    assert!(message.contains(limit) && message.len() < 200, "{message:.500}");
}

#[test]
fn a_file_holds_one_mebibyte() {
    let padded = |length: usize| format!("{GOOD}#{}", " ".repeat(length - GOOD.len() - 1));
    load(padded(1 << 20)).unwrap();
    assert!(load(padded((1 << 20) + 1)).unwrap_err().to_string().contains("limit of 1 MiB"));
}

#[test]
fn deep_nesting_is_refused() {
    for nested in ["[".repeat(500_000), "{a: ".repeat(200_000), "- ".repeat(1_000)] {
        assert_refused(&format!("a:\n  {nested}"), "nested more than 100 deep");
    }
}

#[test]
fn a_bracket_that_closes_nothing_hides_no_nesting() {
    for level in [
        r#"[ "]","#,
        r#"{ "}": "#,
        r#"[ "\"]","#,
        r#"[ "\\", "]","#,
        "[ ''']', ']',",
        "[ # ]\n ",
        "[ a # ]\n ",
        "[ #]\r ",
        "[ #]\u{2028} ",
        r#"[ a"b, "]","#,
        r#"[ a#b, "]","#,
        r#"[ a: "]","#,
        r#"[ a:"b, "]","#,
        r#"[ ? "]" : a,"#,
        r#"[ &a "]","#,
        r#"[ !!str "]","#,
        "[ !<]> a,",
        "[\n\u{feff}\"]\",",
    ] {
        let before = format!("a: {}", level.repeat(300));
        let problems = errors(&format!("{before}{}", level.repeat(840_000 / level.len())));
        assert_eq!(problems.0[0].message, "values are nested more than 100 deep", "{level}");
        // The parser, had it been given the text, would have stopped at the 101st.
        let position = problems.0[0].position.unwrap();
        let lines: Vec<_> = before.split('\n').collect();
        let place = (lines.len(), lines[lines.len() - 1].chars().count() + 1);
        assert_eq!((position.line as usize, position.column as usize), place, "{level}");
    }
}

#[test]
fn brackets_that_do_not_nest_are_not_counted() {
    let fields = (0..2_000).map(|index| {
        format!("      - {{ \"name\": \"f{index}\", type: str, default: '[{{\"' }} # it's [\n")
    });
    let text = edited(&[("sinks:", &format!("    fields:\n{}sinks:", fields.collect::<String>()))]);
    valid(&text);
    valid(&serde_yaml::from_str::<serde_json::Value>(&text).unwrap().to_string());
}

#[test]
fn aliases_expand_only_so_far() {
    let repeated = |value: &str| format!("a: &a {value}\nb: [{}]", "*a,".repeat(1_000));
    assert_refused(&repeated(&"x".repeat(100_000)), "aliases expand to more than 2 MiB");
    assert_refused(&repeated(&format!("[{}]", "~,".repeat(1_000))), "more than 250,000");
    assert_refused(&repeated(&format!("0.{}", "0".repeat(500_000))), "1,000 digits");

    let levels = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let doubled = format!("a0: &a0 x\n{}", levels.collect::<String>());
    assert_refused(&doubled, "aliases expand");
    assert_refused("a: &a [*a]", "nested more than 100 deep");
}

#[test]
fn a_long_key_or_tag_prefix_is_not_copied_for_each_value() {
    let (long, values) = ("k".repeat(500_000), "!t!a 1,".repeat(50_000));
    assert_refused(&format!("? {long}\n: [{}]", "1,".repeat(50_000)), "limit of 512 bytes");
    assert_refused(&format!("%TAG !t! {long}\n---\na: [{values}]"), "tags are not supported");
}

#[test]
fn references_bring_in_only_so_much() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "x".repeat(1 << 20)).unwrap();
    let references = format!("${{file:{}}}", file.path().display()).repeat(5);
    assert_refused(&with_sink_keys(&[&format!("client_id: {references}")]), "more than 4 MiB");
}

#[test]
fn the_search_for_a_loop_says_when_it_gives_up() {
    let many: Vec<_> = (0..1_000).map(|index| format!("in/{index}")).collect();
    for (filters, topic) in [
        (many.join("\", \""), "in/{_topic}".to_owned()),
        ("a".repeat(30_000), "{robot}".repeat(64) + "b"),
    ] {
        let edits = [("robots/+/imu", &*filters), ("thadam/{dataset}/{robot}", &topic)];
        let apart = edited(&edits);
        assert!(valid(&apart).warnings.is_empty());
        let together = apart.replace("far", "near");
        assert_problems(&together, &valid(&together).warnings, &[("\"", "too many or too long")]);
    }
}

#[test]
fn a_pipeline_has_a_thousand_sinks_at_most() {
    let with_sinks = |count: usize| {
        let sink = |id| {
            format!("  - {{ id: s{id}, kind: drain_pipe, config: {{ broker: b, topic: t }} }}\n")
        };
        GOOD.to_owned() + &(1..count).map(sink).collect::<String>()
    };
    assert_eq!(valid(&with_sinks(1_000)).sinks.len(), 1_000);
    assert_refused(&with_sinks(1_001), "more sinks than the limit of 1,000");
}
