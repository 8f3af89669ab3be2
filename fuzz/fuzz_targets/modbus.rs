//! Whatever a device sends, the client does not panic, finds the same replies however the stream is
//! cut into reads, and takes values only from a frame of the right shape. Whatever is stored, it
//! decodes or goes to quarantine.
#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use libfuzzer_sys::fuzz_target;
use serde_json::json;
use thadam_data::dataset::Dataset;
use thadam_data::message::Message;
use thadam_modbus::ModbusConfig;
use thadam_modbus::wire::{Block, Exchanges, Framing, NoData, Request, Table};
use thadam_plugin::host::Note;
use thadam_plugin::{Batch, Monitor, Setup, SourceConfig};

fuzz_target!(|input: &[u8]| {
    decode(input);
    let Some((&[flags, read_size], script)) = input.split_first_chunk() else { return };
    let framing = if flags & 1 == 0 { Framing::Tcp } else { Framing::Rtu };
    let at_once = replies(framing, script, usize::MAX);
    assert_eq!(at_once, replies(framing, script, usize::from(read_size) + 1));
});

/// Each exchange is a byte that chooses the request, a length, and that many bytes of reply.
fn replies(framing: Framing, mut script: &[u8], read_size: usize) -> Vec<Result<Vec<u8>, NoData>> {
    let (mut bus, now, mut replies) = (Exchanges::new(framing), Instant::now(), Vec::new());
    while let Some((&[choice, length], rest)) = script.split_first_chunk() {
        let (bytes, later) = rest.split_at(rest.len().min(length.into()));
        script = later;
        let table = [Table::Coil, Table::Discrete, Table::Holding, Table::Input];
        let (table, count) = (table[usize::from(choice & 3)], u16::from(choice >> 3) + 1);
        let wanted = Request { unit: choice >> 2 & 1, block: Block { table, address: 0, count } };
        let request = bus.probe_before(wanted, now).unwrap_or(wanted);
        bus.begin(request, now);
        let reply = bytes.chunks(read_size).find_map(|bytes| bus.receive(request, bytes));
        replies.push(reply.unwrap_or_else(|| Err(bus.time_out())).map(|values| {
            let head = [request.unit, table as u8, request.block.data_bytes() as u8];
            assert!(bus.received()[..values.start].ends_with(&head));
            assert_eq!(values.len(), request.block.data_bytes());
            bus.received()[values].to_vec()
        }));
    }
    replies
}

static DATASET: LazyLock<Arc<Dataset>> = LazyLock::new(|| {
    let mut points = vec![
        json!({ "name": "coil", "table": "coil", "address": 9 }),
        json!({ "name": "bit", "table": "input", "address": 65535, "bit": 15 }),
        json!({ "name": "str", "table": "holding", "address": 0, "type": "str", "length": 3 }),
    ];
    for name in ["u16", "i16", "u32", "i32", "f32", "u64", "i64", "f64"] {
        points.push(json!({ "name": name, "reference": "40002", "type": name, "order": "DCBA" }));
    }
    let config = json!({ "url": "tcp://meter", "units": [{ "unit": 1, "points": points }] });
    let monitor = Monitor::default();
    let mut setup = Setup::new("bus", "".as_ref(), &monitor, &[], Vec::new());
    serde_json::from_value::<ModbusConfig>(config).unwrap().build(&mut setup).unwrap();
    let Some((_, Note::DatasetFormat(format))) = setup.into_notes().pop() else { unreachable!() };
    let dataset = serde_json::from_value(json!({ "id": "all", "match": { "source": "bus" } }));
    Arc::new(Dataset::compile_with(dataset.unwrap(), Some(format)).unwrap())
});

fn decode(stored: &[u8]) {
    let mut batch = Batch::new(&["bus".to_owned()], &[Arc::clone(&DATASET)]);
    batch.add("bus", [Message::new("bus/1", stored)]);
    let mut events = batch.events();
    while let Some(event) = events.read() {
        let envelope: serde_json::Value = serde_json::from_slice(event.json().unwrap()).unwrap();
        let has_null = event.fields().any(|field| envelope[field.name()].is_null());
        assert!(!has_null || envelope["_quality_status"] != "good");
    }
    for fault in batch.undecodable() {
        assert!(fault.reason.contains("Modbus poll") || stored.is_empty(), "{}", fault.reason);
    }
}
