//! A batch as packs, read back by the libraries' own decoders.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::value::RawValue;
use thadam_data::event::Event;
use thadam_data::message::Message;
use thadam_plugin::Batch;
use thadam_plugin::pack::{Compression, Pack, PackConfig, PackFormat, Packs, Payload};

use crate::{assert_has, batch};

pub fn config(keys: &str) -> PackConfig {
    serde_yaml::from_str(&format!("{{ {keys} }}")).unwrap()
}

pub fn every_layout() -> impl Iterator<Item = String> {
    let with =
        |format| ["none", "gzip", "zstd"].map(|c| format!("format: {format}, compression: {c}"));
    ["lines", "array"].into_iter().flat_map(with)
}

pub fn by_topic(event: &Event<'_>, topic: &mut String) -> Result<(), String> {
    topic.push_str(event.captured.message.topic);
    Ok(())
}

pub fn packs(batch: &mut Batch, config: &PackConfig, payload: Payload) -> Vec<Pack> {
    let (mut packs, progress) = Packs::of(batch, config, payload).unwrap();
    std::iter::from_fn(|| packs.read(progress, by_topic).unwrap()).collect()
}

/// Noisy readings, on the topic that `topic` gives for each one's number.
pub fn readings(count: usize, topic: impl Fn(usize) -> usize) -> Batch {
    let (mut batch, mut random) = (batch(""), fastrand::Rng::with_seed(1));
    for n in 0..count {
        let (topic, payload) =
            (topic(n).to_string(), format!(r#"{{"n":{n},"x":{}}}"#, random.f32()));
        batch.add("s", [Message::new(&topic, payload.as_bytes())]);
    }
    batch
}

fn unpack(pack: &Pack, config: &PackConfig) -> Vec<String> {
    let (mut text, mut bytes) = (String::new(), pack.bytes());
    match config.compression {
        Compression::Gzip => flate2::read::GzDecoder::new(bytes).read_to_string(&mut text),
        Compression::Zstd => zstd::Decoder::new(bytes).unwrap().read_to_string(&mut text),
        _ => bytes.read_to_string(&mut text),
    }
    .unwrap();
    let items: Vec<_> = if config.format == PackFormat::Array {
        let items: Vec<&RawValue> = serde_json::from_str(&text).unwrap();
        items.iter().map(|item| item.get().to_owned()).collect()
    } else {
        text.strip_suffix('\n').unwrap().split('\n').map(str::to_owned).collect()
    };
    assert_eq!(items.len(), pack.events().len());
    items
}

/// Checks that the packs hold each topic's events in order, under their own keys.
fn assert_whole(batch: &mut Batch, packs: &[Pack], config: &PackConfig) {
    let [mut expected, mut found] = [(); 2].map(|()| BTreeMap::<String, Vec<_>>::new());
    let mut events = batch.events();
    while let Some(event) = events.read() {
        let envelope = String::from_utf8(event.json().unwrap().to_vec()).unwrap();
        expected
            .entry(event.captured.message.topic.into())
            .or_default()
            .push((event.key, envelope));
    }
    for pack in packs {
        let events = pack.events().iter().copied().zip(unpack(pack, config));
        found.entry(pack.destination().into()).or_default().extend(events);
    }
    assert!(expected == found, "the packs differ from the batch");
}

#[test]
fn packs_come_near_max_bytes_and_never_exceed_it() {
    let mut batch = readings(2000, |_| 0);
    for layout in every_layout() {
        for max_bytes in [1000, 5000, 30_000] {
            let config = config(&format!("{layout}, max_bytes: {max_bytes}"));
            let packs = packs(&mut batch, &config, Payload::Json);
            assert_whole(&mut batch, &packs, &config);
            let sizes: Vec<_> = packs.iter().map(|pack| pack.bytes().len()).collect();
            assert!(sizes.len() > 1 && sizes.iter().all(|&size| size <= max_bytes), "{layout}");
            let full = &sizes[..sizes.len() - 1];
            assert!(full.iter().all(|&size| size >= max_bytes * 8 / 10), "{layout}: {sizes:?}");
        }
    }
}

#[test]
fn only_a_pack_of_one_event_exceeds_max_bytes_whatever_the_events_are_like() {
    let (mut batch, mut random) = (batch("decode: text"), fastrand::Rng::with_seed(2));
    for _ in 0..200 {
        let (length, last) = (1 << random.usize(..13), random.choice(['a', '\u{7ff}']).unwrap());
        let text: String = (0..length).map(|_| random.char('a'..=last)).collect();
        batch.add("s", [Message::new("t", text.as_bytes())]);
    }
    for layout in every_layout() {
        let config = config(&format!("{layout}, max_bytes: 2000"));
        let packs = packs(&mut batch, &config, Payload::Json);
        assert_whole(&mut batch, &packs, &config);
        assert!(packs.iter().all(|pack| pack.bytes().len() <= 2000 || pack.events().len() == 1));
    }
}

#[test]
fn each_destination_gets_one_pack_in_order_however_many_there_are() {
    let config = config("compression: zstd, max_bytes: 10MiB");
    for topics in [2, 16, 5000] {
        let mut batch = readings(15_000, |n| n % topics);
        let packs = packs(&mut batch, &config, Payload::Json);
        assert_eq!(packs.len(), topics);
        assert_whole(&mut batch, &packs, &config);
    }
}

#[test]
fn a_batch_tells_how_many_destinations_its_packs_are_for() {
    let mut batch = readings(300, |n| n % 7);
    assert!(packs(&mut batch, &config("max_bytes: 1000"), Payload::Json).len() > 14);
    assert_eq!(batch.fewest_packs(), 7);
    batch.clear();
    assert_eq!(batch.fewest_packs(), 0);
}

#[test]
fn elements_keep_their_keys_among_messages_that_fail() {
    let mut batch = batch("explode: { path: '' }, fields: [{ name: v, type: u8, from: '' }]");
    let messages = [("a", "[1]"), ("b", "[2,-1,3]"), ("c", "{"), ("a", "[4]"), ("b", "[5,6]")];
    batch.add("s", messages.map(|(topic, payload)| Message::new(topic, payload.as_bytes())));
    let packs = packs(&mut batch, &config(""), Payload::Json);
    assert_whole(&mut batch, &packs, &config(""));
    assert_eq!((batch.event_count(), batch.undecodable().len()), (6, 2));
}

#[test]
fn settled_events_are_left_out_and_one_with_no_destination_is_rejected() {
    let mut batch = readings(6, |n| n % 3);
    packs(&mut batch, &config(""), Payload::Record)[0].accept(batch.progress());
    let (mut packs, progress) = Packs::of(&mut batch, &config(""), Payload::Record).unwrap();
    let not_2 = |event: &Event<'_>, topic: &mut String| match event.captured.message.topic {
        "2" => Err("no topic".to_owned()),
        _ => by_topic(event, topic),
    };
    let pack = packs.read(progress, not_2).unwrap().unwrap();
    assert!(pack.destination() == "1" && pack.bytes().starts_with(br#"{"n":1,"#));
    assert!(packs.read(progress, not_2).unwrap().is_none());
    assert_eq!(Vec::from_iter(progress.finish().iter().map(|it| it.event.message)), [2, 5]);
}

#[test]
fn halves_and_parts_of_a_pack_hold_its_events_in_order() {
    for config in every_layout().map(|layout| config(&layout)) {
        let [pack] = packs(&mut readings(21, |_| 0), &config, Payload::Record).try_into().unwrap();
        let items = unpack(&pack, &config);
        let halves = pack.halves().unwrap();
        let halves = Vec::from_iter(halves.iter().map(|half| unpack(half, &config)));
        assert_eq!(halves, [&items[..10], &items[10..]]);
        let part = pack.part(13..15).unwrap();
        assert_eq!(unpack(&part, &config), items[13..15]);
        assert_eq!(part.events(), &pack.events()[13..15]);
    }
}

#[test]
fn a_pack_holds_16_mib_at_most_before_compression() {
    let mut batch = batch("decode: text");
    for mib in [6, 6, 6, 16] {
        batch.add("s", [Message::new("t", &vec![b'a'; mib << 20])]);
    }
    let packs = packs(&mut batch, &config("compression: zstd"), Payload::Record);
    assert_eq!(Vec::from_iter(packs.iter().map(|pack| pack.events().len())), [2, 1]);
    assert_has(&batch.progress().finish()[0].reason, "a pack holds 16 MiB");
}

#[test]
fn raw_bytes_cannot_be_packed() {
    assert_has(&config("").check(Payload::Raw).unwrap_err().message, "json or record");
    assert_eq!(config("max_bytes: 0").check(Payload::Json).unwrap_err().key, "pack.max_bytes");
}
