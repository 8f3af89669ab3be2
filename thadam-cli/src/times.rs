//! Times as they are typed on the command line, and as the WAL holds them.

use jiff::Timestamp;

pub fn of_capture(time_ns: i64) -> Timestamp {
    Timestamp::from_nanosecond(time_ns.into()).unwrap_or_default()
}

/// A time with its offset, or how long ago.
pub fn parse_past(text: &str) -> Result<Timestamp, String> {
    let now = Timestamp::now();
    let time = match humantime::parse_duration(text) {
        // Nothing is older than 1970. `10M` would be months, not minutes.
        Ok(ago) if !text.contains('M') => now.checked_sub(ago).unwrap_or_default(),
        _ => text.parse().map_err(|_| {
            "give a time with its offset, such as 2026-10-10T06:00:00Z, or how long ago, \
             such as 90s, 10m or 2h"
        })?,
    };
    if time > now {
        return Err(format!("that is in the future; this machine's clock reads {now:.0}"));
    }
    Ok(time.max(Timestamp::UNIX_EPOCH))
}
