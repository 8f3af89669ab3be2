//! MessagePack.

use rmp::{Marker, decode};

use super::tree::{self, CUT_SHORT, Item, Items};
use crate::json::value::write_string;
use crate::json::write::{write_bytes, write_float, write_integer};
use crate::time::{BILLION, Time, TimeWriter};

/// The extension that the specification gives to times.
const TIMESTAMP: i8 = -1;

pub(super) fn write_json(payload: &[u8], json: &mut Vec<u8>) -> Result<(), String> {
    tree::write_json(MessagePack(payload), json)
}

/// What has yet to be read.
struct MessagePack<'a>(&'a [u8]);

/// Each item is read as what its marker says, so only the payload's end can fail it.
fn cut_short<E>(_: E) -> &'static str {
    CUT_SHORT
}

impl Items for MessagePack<'_> {
    const NAME: &'static str = "MessagePack";

    #[inline]
    fn next(&mut self, json: &mut Vec<u8>) -> Result<Item, &'static str> {
        use Marker::*;
        let rest = &mut self.0;
        match Marker::from_u8(*rest.first().ok_or(CUT_SHORT)?) {
            FixArray(_) | Array16 | Array32 => {
                let length = decode::read_array_len(rest).map_err(cut_short)?;
                return Ok(Item::Array(Some(length.into())));
            }
            FixMap(_) | Map16 | Map32 => {
                let length = decode::read_map_len(rest).map_err(cut_short)?;
                return Ok(Item::Map(Some(length.into())));
            }
            Null => {
                decode::read_nil(rest).map_err(cut_short)?;
                json.extend_from_slice(b"null");
            }
            True | False => {
                let is_true = decode::read_bool(rest).map_err(cut_short)?;
                json.extend_from_slice(if is_true { b"true" } else { b"false" });
            }
            FixPos(_) | U8 | U16 | U32 | U64 => {
                write_integer(decode::read_int::<u64, _>(rest).map_err(cut_short)?, json);
            }
            FixNeg(_) | I8 | I16 | I32 | I64 => {
                write_integer(decode::read_int::<i64, _>(rest).map_err(cut_short)?, json);
            }
            F32 => write_float(decode::read_f32(rest).map_err(cut_short)?, json),
            F64 => write_float(decode::read_f64(rest).map_err(cut_short)?, json),
            FixStr(_) | Str8 | Str16 | Str32 => {
                let length = decode::read_str_len(rest).map_err(cut_short)?;
                let text = str::from_utf8(take(rest, length)?);
                write_string(text.map_err(|_| "it has text that is not UTF-8")?, json);
            }
            Bin8 | Bin16 | Bin32 => {
                let length = decode::read_bin_len(rest).map_err(cut_short)?;
                write_bytes(take(rest, length)?, json);
            }
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                let extension = decode::read_ext_meta(rest).map_err(cut_short)?;
                write_extension(extension.typeid, take(rest, extension.size)?, json)?;
            }
            Reserved => return Err("it is malformed"),
        }
        Ok(Item::Scalar)
    }

    fn unread(&self) -> usize {
        self.0.len()
    }
}

#[inline]
fn take<'a>(rest: &mut &'a [u8], length: u32) -> Result<&'a [u8], &'static str> {
    rest.split_off(..length as usize).ok_or(CUT_SHORT)
}

/// Only its sender knows what another extension means, so that stays bytes.
fn write_extension(kind: i8, data: &[u8], json: &mut Vec<u8>) -> Result<(), &'static str> {
    if kind == TIMESTAMP {
        let time = read_time(data).ok_or("it has a time that is malformed or out of range")?;
        json.extend_from_slice(TimeWriter::default().quoted(time));
    } else {
        write_bytes(data, json);
    }
    Ok(())
}

fn read_time(data: &[u8]) -> Option<Time> {
    let (seconds, nanoseconds) = match data.len() {
        4 => (u32::from_be_bytes(*data.first_chunk()?).into(), 0),
        8 => {
            let both = u64::from_be_bytes(*data.first_chunk()?);
            ((both & ((1 << 34) - 1)) as i64, (both >> 34) as u32)
        }
        12 => (i64::from_be_bytes(*data.last_chunk()?), u32::from_be_bytes(*data.first_chunk()?)),
        _ => return None,
    };
    let since_1970 = i128::from(seconds) * i128::from(BILLION) + i128::from(nanoseconds);
    Time::checked_from_ns(since_1970).filter(|_| i64::from(nanoseconds) < BILLION)
}
