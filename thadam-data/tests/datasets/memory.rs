//! No message takes more than a small multiple of its size, and none keeps what it took.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use thadam_data::message::Message;
use thadam_plugin::pack::{Packs, Payload};

use crate::packs::{by_topic, config, readings};
use crate::unpacking::compress;
use crate::{TOPIC, assert_has, batch, decode};

const MIB: usize = 1 << 20;

thread_local! {
    /// The bytes that this thread has allocated and not freed, and the most that they have been.
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    CALLS.set(CALLS.get() + 1);
    HELD.set(HELD.get() + bytes);
    PEAK.set(PEAK.get().max(HELD.get()));
}

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are those that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.realloc(pointer, layout, size) }
    }
}

/// What decoding one message gave, and the bytes that it allocated, whether it used them or not.
struct Cost {
    events: usize,
    reasons: Vec<String>,
    peak: usize,
    kept: usize,
}

fn cost(keys: &str, payload: &(impl AsRef<[u8]> + ?Sized)) -> Cost {
    let mut batch = batch(keys);
    batch.add("s", [Message::new(TOPIC, payload.as_ref())]);
    let before = HELD.get();
    PEAK.set(before);
    let (mut reading, mut events) = (batch.events(), 0);
    while reading.read().is_some() {
        events += 1;
    }
    let since = |bytes: isize| (bytes - before).max(0) as usize;
    let (peak, kept) = (since(PEAK.get()), since(HELD.get()));
    let reasons = batch.undecodable().iter().map(|fault| fault.reason.clone()).collect();
    Cost { events, reasons, peak, kept }
}

fn fifty(text: impl Fn(u32) -> String) -> String {
    (0..50).map(text).collect::<Vec<_>>().join(", ")
}

fn list_of_wide_records() -> String {
    let fields = fifty(|n| format!("{{ name: field{n}, type: f64 }}"));
    format!("fields: [{{ name: v, from: '', type: list<record>, fields: [{fields}] }}]")
}

fn empty_objects(bytes: usize) -> String {
    format!("[{}{{}}]", "{},".repeat(bytes / 3))
}

#[test]
fn a_message_that_would_swell_is_one_entry_in_quarantine() {
    let text = format!(r#"{{"s":"{}"}}"#, "x".repeat(MIB));
    let copies = fifty(|n| format!("{{ name: f{n}, type: str, from: /s }}"));
    let levels = fifty(|n| format!("l{n}: '{{/s}}'"));
    for (keys, payload, culprit) in [
        (list_of_wide_records(), &empty_objects(MIB), "field `v["),
        (format!("fields: [{copies}]"), &text, "the record"),
        (format!("identity: {{ {levels} }}"), &text, "level `l9`"),
    ] {
        let Cost { events, reasons, peak, kept } = cost(&keys, payload);
        let [reason] = reasons.try_into().unwrap();
        assert_has(&reason, culprit);
        assert_has(&reason, "1 MiB and 8 times its size");
        // The limit is nine times this payload, and a buffer grows by doubling.
        assert!(events == 0 && peak < 19 * MIB && kept < MIB, "{culprit}: {peak}, {kept}");
    }
}

#[test]
fn a_small_message_may_swell() {
    assert!(decode(&list_of_wide_records(), empty_objects(3000)).unwrap().len() > 700_000);
}

#[test]
fn no_record_passes_64_mib() {
    let Cost { reasons, peak, .. } = cost("decode: text", &"\0".repeat(11 * MIB));
    assert_has(&reasons[0], "the text would take over 67108864 bytes");
    assert!(peak < MIB, "{peak}");
}

#[test]
fn what_a_large_message_took_is_given_back() {
    let escaped = format!(r#"{{"s":"{}"}}"#, r"abcdef\n".repeat(MIB / 4));
    let tiny_members = format!(r#"{{{}"":0}}"#, r#""":0,"#.repeat(2 * MIB / 5));
    for (keys, payload) in [
        ("", &escaped),
        ("", &tiny_members),
        ("decode: text", &escaped),
        ("identity: { l: '{/s}' }, fields: [{ name: s, type: str }]", &escaped),
        ("explode: { path: '' }", &format!("[{escaped},1]")),
    ] {
        let Cost { reasons, peak, kept, .. } = cost(keys, payload);
        assert!(reasons.is_empty(), "{reasons:?}");
        assert!((payload.len()..10 * payload.len()).contains(&peak), "{keys}: {peak}");
        assert!(kept < MIB / 4, "{keys}: {kept}");
    }
}

#[test]
fn a_payload_that_inflates_without_end_is_refused_in_little_memory() {
    for name in ["gzip", "zstd"] {
        let gibibyte = compress(name, &vec![b'1'; MIB]).repeat(1024);
        let cost = cost(&format!("decode: envelope, decompress: {name}"), &gibibyte);
        assert_eq!((cost.events, cost.reasons.len()), (0, 1));
        assert!(cost.peak < 5 * MIB && cost.kept < MIB / 4, "{} {}", cost.peak, cost.kept);
    }
}

#[test]
fn packing_never_holds_the_envelopes_of_a_batch() {
    // They take 16 MB. What zstd allocates is not counted here.
    for (topics, most) in [(1, MIB), (16, 5 * MIB), (100_000, 5 * MIB)] {
        let mut batch = readings(100_000, |n| n % topics);
        let before = HELD.get();
        PEAK.set(before);
        let config = config("compression: zstd");
        let (mut packs, progress) = Packs::of(&mut batch, &config, Payload::Json).unwrap();
        let packs = std::iter::from_fn(|| packs.read(progress, by_topic).unwrap());
        assert_eq!(packs.map(|pack| pack.events().len()).sum::<usize>(), 100_000);
        let peak = (PEAK.get() - before) as usize;
        assert!(peak < most, "{peak} bytes for {topics} topics");
    }
}

#[test]
fn filters_maps_scales_and_expressions_allocate_nothing_for_an_event() {
    let mut batch = batch(
        "explode: { path: /r/*/s }, identity: { tag: { template: '{../id}.{#}', split: . } }, \
         time: { field: ^/t, format: '%d.%m.%Y %T%.f', timezone: '+01:00' }, \
         fields: [{ name: m, type: str, map: { '1': auto } }, { name: n, type: f32, from: /j/n, scale: 0.1 }, \
                  { name: e, type: str, expr: \"m.contains('\\\\n') ? m : tag\" }], \
         where: \"(m > 1 || n > 1) && e in ['a/0', m]\"",
    );
    let payload = br#"{"t":"02.01.2027 08:06:56.1234567891","r":[{"id":"a","s":[
        {"m":1,"j":"{\"n\":633}"},{"m":"x\n","j":{"n":20}},{"m":1,"j":{"n":20}}]}]}"#;
    batch.add("s", [Message::new(TOPIC, payload); 10]);
    assert_eq!((batch.event_count(), batch.filtered().len()), (20, 10));
    let (before, mut events) = (CALLS.get(), batch.events().without_envelopes());
    while events.read().is_some() {}
    assert_eq!(CALLS.get(), before);
}
