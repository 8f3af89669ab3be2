//! Input that is not UTF-8.

use crate::{append, delivered, expect, follow, run_to_end, utf16, with_input};

#[test]
fn a_utf16_log_with_a_bom_gives_its_text_also_when_followed_and_resumed() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        // These characters have the bytes of LF, CR and NUL.
        let bytes = utf16("\u{feff}1013.25\r\n上不一😀\r\n\0\0\x007\r\n", to_bytes);
        let (first, rest) = bytes.split_at(23);
        let folder = with_input(first);
        let pipeline = follow(&folder);
        expect(&folder, &["1013.25"]);
        drop(pipeline);
        append(&folder, "in", rest);
        let _pipeline = follow(&folder);
        expect(&folder, &["1013.25", "上不一😀", "7"]);
    }
}

#[test]
fn the_key_names_the_encoding_unless_a_bom_does() {
    for (encoding, bytes) in [
        ("windows-1252", &b"20 \xb0C\n"[..]),
        ("shift_jis", b"20 \x81\x8bC\n"),
        ("utf-16le", &utf16("20 °C", u16::to_le_bytes)),
        ("windows-1252", "\u{feff}20 °C\n".as_bytes()),
    ] {
        let folder = with_input(bytes);
        run_to_end(&folder, &format!("encoding: {encoding}"));
        assert_eq!(delivered(&folder), ["20 °C"], "{encoding}");
    }
}

#[test]
fn bytes_that_are_not_valid_go_to_quarantine_as_they_came() {
    for (keys, bytes, kept) in [
        ("", &b"\xb0C\na\n"[..], &b"\xb0C"[..]),
        ("encoding: shift_jis", b"1\x81\na\n", b"1\x81"),
        ("", b"\xff\xfe\x00\xd8\n\0a\0\n\0", b"\x00\xd8"),
    ] {
        let folder = with_input(bytes);
        let entries = run_to_end(&folder, keys).quarantined();
        assert_eq!(delivered(&folder), ["a"]);
        assert!(entries.len() == 1 && entries[0].payload == kept);
        assert!(entries[0].reason.contains("`encoding`"));
    }
}
