//! Any bytes as the body of a frame: no panic, and whatever is read can be copied and read again.
#![no_main]

use libfuzzer_sys::fuzz_target;
use thadam_data::body::{BodyReader, BodyWriter, is_sound};

fuzz_target!(|input: &[u8]| {
    let Some((&count, body)) = input.split_first() else { return };
    let messages: Vec<_> = BodyReader::new(body, 0).collect();
    if is_sound(body, 0..count.into()) {
        assert!(messages.len() <= count.into());
    }
    let mut copy = BodyWriter::default();
    messages.iter().for_each(|captured| copy.copy(captured));
    assert_eq!(copy.messages().collect::<Vec<_>>(), messages);
});
