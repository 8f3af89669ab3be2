//! Numbers as a person reads them.

use indicatif::HumanCount;
use jiff::Timestamp;

/// `1 entry`, or `1,200 entries`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(count), if count == 1 { one } else { many })
}

pub fn messages(count: u64) -> String {
    counted(count, "message", "messages")
}

pub fn entries(count: u64) -> String {
    counted(count, "entry", "entries")
}

/// Exact while it fits a narrow column.
pub fn compact(count: u64) -> String {
    match count {
        ..10_000_000 => HumanCount(count).to_string(),
        10_000_000..10_000_000_000 => format!("{}M", HumanCount(count / 1_000_000)),
        _ => format!("{}G", HumanCount(count / 1_000_000_000)),
    }
}

pub fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 10.0 {
        format!("{per_second:.1}/s")
    } else {
        format!("{}/s", compact(per_second.round() as u64))
    }
}

/// The two largest units, such as `3h 12m`.
pub fn duration(seconds: u64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m {}s", seconds % 60),
        3600..86_400 => format!("{hours}h {}m", minutes % 60),
        _ => format!("{days}d {}h", hours % 24),
    }
}

/// How long before `now` it was, as a [`duration`].
pub fn age(time: Timestamp, now: Timestamp) -> String {
    duration(now.duration_since(time).as_secs().max(0) as u64)
}

/// One bar for each value, scaled to the largest. Only zero gets the lowest bar.
pub fn sparkline(values: impl Iterator<Item = f64> + Clone) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let peak = values.clone().fold(f64::MIN_POSITIVE, f64::max);
    values.map(|value| BARS[(value / peak * 7.0).ceil() as usize]).collect()
}
