//! Whatever its segments hold, the log opens, accounts for every message once and in order, agrees
//! with `wal verify`, and takes new frames. Random bytes would never pass a checksum, so the input
//! can also forge frames whose checksums are right and whose fields are anything.
#![no_main]

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use thadam_data::body::BodyReader;
use thadam_wal::sim::SimDisk;
use thadam_wal::{
    Cursor, Error, Everything, Finding, Found, Inspection, NewFrame, OnFull, Options, Read, Resume,
    Wal,
};

const SEGMENT_HEADER_BYTES: usize = 28;

fuzz_target!(|input: &[u8]| {
    let disk = SimDisk::new(0);
    if write_segments(&disk, &mut Unstructured::new(input)).is_ok() {
        check(&disk);
    }
});

fn write_segments(disk: &SimDisk, input: &mut Unstructured<'_>) -> Result<()> {
    let mut next = 0;
    for id in 0..input.int_in_range(1..=3)? {
        next = mostly(next, input)? % (1 << 61);
        let name = format!("{next:020}-{id:016x}.seg");
        let mut file = vec![0; SEGMENT_HEADER_BYTES];
        for _ in 0..input.int_in_range(0..=8)? {
            match input.int_in_range(0..=7)? {
                0 => file.extend(short_bytes(input)?),
                1 => file.resize(input.int_in_range(0..=file.len() + 1024)?, 0),
                2 if !file.is_empty() => {
                    let at = input.choose_index(file.len())?;
                    file[at] ^= input.arbitrary::<u8>()?;
                }
                _ => forge_frame(&mut file, id, &mut next, input)?,
            }
        }
        disk.put("wal", &name, &file).unwrap();
    }
    Ok(())
}

/// The right value, or now and then a near or a wild one.
fn mostly(right: u64, input: &mut Unstructured<'_>) -> Result<u64> {
    Ok(match input.arbitrary::<u8>()? {
        255 => input.arbitrary()?,
        254 => right.wrapping_add_signed(input.arbitrary::<i8>()?.into()),
        _ => right,
    })
}

fn short_bytes<'a>(input: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    let count = input.arbitrary::<u8>()?;
    input.bytes(count.into())
}

fn forge_frame(
    file: &mut Vec<u8>,
    id: u64,
    next: &mut u64,
    input: &mut Unstructured<'_>,
) -> Result<()> {
    let offset = file.len() as u64;
    let checksum =
        |bytes: &[u8]| crc32fast::hash(&[&id.to_le_bytes(), &offset.to_le_bytes(), bytes].concat());
    let mut body = short_bytes(input)?.to_vec();
    if input.ratio(7, 8)? {
        body = zstd::bulk::compress(&body, 1).unwrap();
    }
    let (count, first) = (mostly(2, input)? as u32, mostly(*next, input)?);
    let (size, synced) = (mostly(body.len() as u64, input)?, mostly(offset, input)?);
    let mut header =
        [checksum(&body), size as u32, count, synced as u32].map(u32::to_le_bytes).concat();
    header.extend([first, input.arbitrary()?].map(u64::to_le_bytes).concat());
    file.extend([&header[..], &checksum(&header).to_le_bytes(), &body].concat());
    *next = first.wrapping_add(count.into());
    Ok(())
}

fn check(disk: &SimDisk) {
    let inspection = match Inspection::of(&disk.dir()) {
        Err(Error::UnknownVersion { .. }) => return,
        inspection => inspection.unwrap(),
    };
    let mut verified = Vec::new();
    let note = |finding: Finding<'_>| {
        if let Finding::Frame { messages, .. } = finding {
            verified.push(messages);
        }
        Ok::<_, Error>(())
    };
    inspection.scan(0, note).unwrap();

    let options = Options { max_disk: 1 << 30, on_full: OnFull::Block, retain_for: None };
    let open = || {
        let found = Found::in_dir(&disk.dir()).unwrap();
        Wal::open(found, options.clone(), &[("out", Resume::Oldest)], Arc::new(Everything)).unwrap()
    };
    let (wal, mut cursors) = open();
    assert_eq!(read_all(&wal, &mut cursors[0]), verified);

    wal.appender().commit(NewFrame::new(b"new", 1, SystemTime::UNIX_EPOCH)).unwrap();
    let (wal, mut cursors) = open();
    let after = read_all(&wal, &mut cursors[0]);
    assert_eq!(after.split_last().unwrap().1, verified);
}

/// The messages of each intact frame.
fn read_all(wal: &Wal, cursor: &mut Cursor) -> Vec<Range<u64>> {
    let waiting = wal.log().backlog("out").waiting;
    let (mut frames, mut next, mut waiting) = (Vec::new(), None, waiting);
    loop {
        let mut body = Vec::new();
        let messages = match cursor.read(&mut body).unwrap() {
            Read::Frame { messages, .. } => {
                BodyReader::new(&body, messages.start).for_each(drop);
                frames.push(messages.clone());
                messages
            }
            Read::Damage { messages, .. } => messages,
            Read::End => break,
        };
        assert!(!messages.is_empty() && next.is_none_or(|next| next == messages.start));
        (next, waiting) = (Some(messages.end), waiting - (messages.end - messages.start));
    }
    assert_eq!(waiting, 0);
    frames
}
