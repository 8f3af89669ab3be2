//! Assertions about text.

/// Shows the whole text if `part` is not in it.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
