//! A point's time.
//!
//! InfluxDB keeps one point for each series and time. An event with no time of its own therefore
//! gets the millisecond of its capture, and nanoseconds that depend only on which event it is.
//! So no other overwrites it, and a retry or a replay overwrites only itself.

use thadam_plugin::event::{Event, Quality};

/// In nanoseconds.
pub const MILLISECOND: u64 = 1_000_000;

/// How far apart, around a millisecond, the messages start that may each give many events. Any n of
/// them in a row are at least 295,000 / n apart, since the continued fraction of this over a
/// million has only small terms. Its neighbours are far worse.
const STRIDE: u64 = 276_229;

/// In nanoseconds since 1970. `resolution` is the least difference that the server keeps.
#[inline]
pub fn point_time(event: &Event<'_>, resolution: u64) -> i128 {
    let Some(time) = event.time() else {
        let captured = event.ingest_time().unix_nanoseconds();
        let within = i64::try_from(captured).map_or(0, |it| it.rem_euclid(MILLISECOND as i64));
        return captured - i128::from(within) + i128::from(offset(event));
    };
    if event.dataset.has_windows() && event.quality() != Quality::Good {
        // It may be a late window, which must not replace the one that closed in time.
        let offset = resolution + event.id.0 as u64 % (MILLISECOND - 1);
        return time.unix_nanoseconds() + i128::from(offset);
    }
    time.unix_nanoseconds()
}

#[inline]
fn offset(event: &Event<'_>) -> u64 {
    // Places in the WAL count up whatever the ids do. But a stage may store a result again after
    // a crash, in another place and under the same id, and its ids count up.
    let is_derived = event.dataset.steps() > 0;
    let number = if is_derived { event.captured.id as u64 } else { event.captured.sequence };
    let message = number % MILLISECOND;
    let Some(place) = event.place().map(u64::from) else { return message };
    (message * STRIDE + place) % MILLISECOND + place / MILLISECOND * MILLISECOND
}
