//! A payload of several records, in `preview` and through quarantine.

use conformance::{Thadam, assert_has};

use crate::{RUN, pipeline};

#[test]
fn preview_shows_each_row_or_why_it_would_go_to_quarantine() {
    let thadam = pipeline("in.jsonl", "decode: csv", "out.jsonl");
    thadam.write("rows.csv", "id,temp\n007,21.5\n8\n");
    let shown = thadam.exec(&["preview", Thadam::CONFIG, "rows.csv"]).stdout;
    assert_has(&shown, r#""id":"007","temp":21.5"#);
    assert_has(&shown, "record 2 (at byte 17): the row has 1 cells");
}

#[test]
fn a_retry_of_a_whole_record_delivers_its_elements_once_explode_is_mended() {
    let thadam = pipeline("in.jsonl", "decode: json_lines, explode: { path: /wrong }", "out.jsonl");
    thadam.write("in.jsonl", "{\"wrong\":[0]}\n{\"right\":[1,2]}\n");
    thadam.exec(&RUN).expect_code(0);
    let list = ["quarantine", "list", Thadam::CONFIG, "--json"];
    assert_eq!(thadam.exec(&list).json_lines().len(), 1);

    thadam.write(Thadam::CONFIG, thadam.read(Thadam::CONFIG).replace("/wrong", "/right"));
    thadam.exec(&["quarantine", "retry", Thadam::CONFIG]).expect_code(0);
    thadam.exec(&RUN).expect_code(0);
    let sent = thadam.json_lines("out.jsonl");
    assert_eq!(Vec::from_iter(sent.iter().map(|event| event["value"].clone())), [0, 1, 2]);
    assert!(thadam.exec(&list).json_lines().is_empty());
}
