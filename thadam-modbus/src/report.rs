//! Says in `status` and in the log which units and addresses cannot be read.

use thadam_plugin::Monitor;

use crate::protocol::Unit;

/// More would not fit in `status`.
const MOST_LISTED: usize = 8;

pub struct Report {
    monitor: Monitor,
    shown: Option<Vec<String>>,
}

impl Report {
    pub fn new(monitor: Monitor) -> Self {
        Self { monitor, shown: None }
    }

    pub fn update(&mut self, units: &[Unit]) {
        let problems = Vec::from_iter(units.iter().flat_map(problems_of));
        if self.shown.as_ref() == Some(&problems) {
            return;
        }
        let before = self.shown.take().unwrap_or_default();
        for problem in problems.iter().filter(|it| !before.contains(it)).take(MOST_LISTED) {
            tracing::warn!("{problem}");
        }
        if problems.is_empty() && !before.is_empty() {
            tracing::info!("every point is read again");
        }
        let alive = units.iter().filter(|unit| !unit.is_dead()).count();
        let mut parts = vec![format!("{alive} of {} alive", units.len())];
        parts.extend(problems.iter().take(MOST_LISTED).cloned());
        if problems.len() > MOST_LISTED {
            parts.push(format!("and {} more", problems.len() - MOST_LISTED));
        }
        self.monitor.detail("units", parts.join("; "));
        self.monitor.set_trouble((alive == 0).then(|| {
            "no unit answers; check the wiring, the baud and parity, and each `unit`, with `thadam \
             modbus read`"
                .to_owned()
        }));
        self.shown = Some(problems);
    }
}

fn problems_of(unit: &Unit) -> Vec<String> {
    let number = unit.number();
    if unit.is_dead() {
        let cause = unit.failures().map(|(_, failure)| failure).find(|it| it.is_silence());
        return Vec::from_iter(cause.map(|cause| format!("unit {number} is dead ({cause})")));
    }
    let unread = unit.failures().map(|(block, failure)| {
        let (table, address, reference) = (block.table.name(), block.address, block.reference());
        format!("unit {number} does not give {reference}, {table} address {address} ({failure})")
    });
    unread.collect()
}
