//! The table with which `thadam quarantine list` starts.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};
use jiff::Timestamp;

use crate::causes::Cause;
use crate::figures::{age, compact};
use crate::terminal::{self, printable};

pub fn write(out: &mut impl Write, causes: &[Cause]) -> io::Result<()> {
    if causes.is_empty() {
        return Ok(());
    }
    let now = Timestamp::now();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(u16::try_from(terminal::columns()).unwrap_or(u16::MAX));
    table.add_row(["SINK", "ENTRIES", "LATEST", "CAUSE"]);
    for Cause { sink, cause, entries, retrying, last, .. } in causes {
        let mark = match *retrying {
            0 => String::new(),
            count => format!(" ({} to be retried)", compact(count)),
        };
        let latest = format!("{} ago", age(*last, now));
        table.add_row([printable(sink), compact(*entries), latest, printable(cause) + &mark]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
        if let 1 | 2 = column.index {
            column.set_constraint(ColumnConstraint::ContentWidth);
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "{}\n", table.trim_fmt())
}
