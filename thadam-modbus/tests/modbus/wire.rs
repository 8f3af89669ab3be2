//! The protocol's core, with no socket and no clock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use conformance::modbus::with_checksum;
use thadam_modbus::wire::{Block, Exchanges, Framing, NoData, Request, Table};

const FLOAT: Request = read(1, Table::Holding, 0, 2);

const fn read(unit: u8, table: Table, address: u16, count: u16) -> Request {
    Request { unit, block: Block { table, address, count } }
}

/// Hands the bytes over one at a time.
fn receive(bus: &mut Exchanges, request: Request, bytes: &[u8]) -> Option<Result<Vec<u8>, NoData>> {
    let reply = bytes.chunks(1).find_map(|byte| bus.receive(request, byte))?;
    Some(reply.map(|values| bus.received()[values].to_vec()))
}

#[test]
fn frames_are_those_of_the_specification() {
    let values = Some(Ok(123.456_f32.to_be_bytes().to_vec()));
    let mut rtu = Exchanges::new(Framing::Rtu);
    assert_eq!(rtu.begin(FLOAT, Instant::now()), [1, 3, 0, 0, 0, 2, 0xC4, 0x0B]);
    assert_eq!(receive(&mut rtu, FLOAT, &[1, 3, 4, 0x42, 0xF6, 0xE9, 0x79, 0x80, 0x0B]), values);

    let mut tcp = Exchanges::new(Framing::Tcp);
    assert_eq!(tcp.begin(FLOAT, Instant::now()), [0, 1, 0, 0, 0, 6, 1, 3, 0, 0, 0, 2]);
    let reply = [0, 1, 0, 0, 0, 7, 1, 3, 4, 0x42, 0xF6, 0xE9, 0x79];
    assert_eq!(receive(&mut tcp, FLOAT, &reply), values);
}

#[test]
fn an_rtu_reply_is_found_behind_noise_and_the_echo_of_its_request() {
    // This request is also a well-formed reply to itself.
    let request = read(1, Table::Coil, 0x0300, 20);
    let mut bus = Exchanges::new(Framing::Rtu);
    let echo = bus.begin(request, Instant::now()).to_vec();
    let line = [echo, vec![0, 0xFF], with_checksum(&[1, 1, 3, 7, 8, 9])].concat();
    assert_eq!(receive(&mut bus, request, &line), Some(Ok(vec![7, 8, 9])));
}

#[test]
fn endless_noise_ends_an_exchange() {
    let mut bus = Exchanges::new(Framing::Rtu);
    bus.begin(FLOAT, Instant::now());
    assert_eq!(receive(&mut bus, FLOAT, &[0; 10_000]), Some(Err(NoData::Garbled)));
}

#[test]
fn a_connection_that_stays_silent_is_made_again() {
    let mut bus = Exchanges::new(Framing::Tcp);
    let reconnects = [(); 4].map(|()| {
        bus.begin(FLOAT, Instant::now());
        assert_eq!(bus.time_out(), NoData::Timeout);
        bus.take_need_to_reconnect()
    });
    assert_eq!(reconnects, [false, false, true, false]);
}

/// Units answer in order, but lose requests, refuse them, and fall behind by several.
#[test]
fn an_rtu_value_is_always_from_the_reply_to_its_own_request() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut bus, mut now) = (Exchanges::new(Framing::Rtu), Instant::now());
        let (mut replies, mut values) = (VecDeque::new(), 0);
        for number in 0..250_u8 {
            let table = [Table::Holding, Table::Coil][random.usize(..2)];
            let wanted = read(random.u8(1..=2), table, 0, [1, 2, 9][random.usize(..3)]);
            let probe = bus.probe_before(wanted, now);
            let request = probe.unwrap_or(wanted);
            bus.begin(request, now + Duration::from_secs(1));
            let data = vec![number; request.block.data_bytes()];
            let head = [request.unit, table as u8, data.len() as u8];
            match random.u8(..10) {
                0 => {}
                1 => replies.push_back(with_checksum(&[head[0], head[1] | 0x80, 2])),
                _ => replies.push_back(with_checksum(&[&head[..], &data].concat())),
            }
            let held_back = if random.u8(..4) == 0 { random.usize(1..6) } else { 0 };
            let mut reply = None;
            while reply.is_none() && replies.len() > held_back {
                reply = receive(&mut bus, request, &replies.pop_front().unwrap());
            }
            match reply {
                Some(Ok(got)) => {
                    assert_eq!(got, data, "seed {seed}");
                    values += u32::from(probe.is_none());
                }
                Some(Err(_)) => {}
                None => _ = bus.time_out(),
            }
            now += Duration::from_secs(1);
        }
        assert!(values > 50, "seed {seed} gave only {values} values");
    }
}
