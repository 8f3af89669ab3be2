//! The statement that writes a dataset's rows.
//!
//! Its parameters are the table's name, its signature, and an array for each column. So no value is
//! ever part of the SQL, and any number of rows takes one round trip.

use crate::catalog::{Key, SIGNATURE};
use crate::kind::Wire;
use crate::layout::{EVENT_ID, INGEST_TIME, Layout, TIME, quote};

/// With `synchronous_commit = off` the server answers before the rows are on its disk.
const DURABLY: &str = "(SELECT CASE current_setting('synchronous_commit') WHEN 'off' \
     THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END)";

/// Plain SQL cannot raise an error, but it can read a setting that does not exist.
const RAISE_OUTDATED: &str = "current_setting('thadam.the_columns_have_changed')::bool";

pub struct Upsert {
    pub sql: String,
    pub signature: String,
    /// For each column of the layout.
    pub wires: Vec<Wire>,
    /// The columns of the layout that are in the key, beside `_event_id`.
    pub also_in_key: Vec<usize>,
    /// Whether a key with a null in it conflicts with itself.
    pub nulls_are_equal: bool,
}

impl Upsert {
    pub fn new(layout: &Layout, wires: Vec<Wire>, key: &Key, signature: &str) -> Self {
        let (mut names, mut arrays, mut also_in_key) = (Vec::new(), Vec::new(), Vec::new());
        let (mut assignments, mut compared) = (Vec::new(), Vec::new());
        for (index, (column, &wire)) in layout.columns.iter().zip(&wires).enumerate() {
            let (name, number) = (quote(&column.name), index + 3);
            arrays.push(match wire {
                Wire::Json(sql) => format!("unnest(${number})::{sql}"),
                _ => format!("unnest(${number})"),
            });
            if !key.columns.contains(&column.name) {
                assignments.push(format!("{name} = excluded.{name}"));
                // A reading that its device sent again differs only in when it was captured.
                if ![TIME, INGEST_TIME].contains(&column.name.as_str()) {
                    // `json` has no equality.
                    let cast = if wire == Wire::Json("json") { "::text" } else { "" };
                    compared.push(format!(
                        "stored.{name}{cast} IS DISTINCT FROM excluded.{name}{cast}"
                    ));
                }
            } else if column.name != EVENT_ID {
                also_in_key.push(index);
            }
            names.push(name);
        }
        // An update writes a new row even if nothing changes, so a replay would double the table.
        let action = match compared.is_empty() {
            true => "NOTHING".to_owned(),
            false => {
                format!("UPDATE SET {} WHERE {}", assignments.join(", "), compared.join(" OR "))
            }
        };
        // The server would round a value to fit a column that was narrowed since it was checked.
        let unchanged =
            format!("(SELECT CASE {SIGNATURE} WHEN $2 THEN true ELSE {RAISE_OUTDATED} END)");
        let sql = format!(
            "INSERT INTO {} AS stored ({}) SELECT {} WHERE {DURABLY} AND {unchanged} \
             ON CONFLICT ({}) DO {action}",
            layout.table,
            names.join(", "),
            arrays.join(", "),
            key.columns.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", "),
        );
        let (signature, nulls_are_equal) = (signature.to_owned(), key.nulls_are_equal);
        Self { sql, signature, wires, also_in_key, nulls_are_equal }
    }

    /// Whether rows that were encoded for `other` can be sent with this.
    pub fn takes_rows_of(&self, other: &Self) -> bool {
        self.wires == other.wires
            && self.also_in_key == other.also_in_key
            && self.nulls_are_equal == other.nulls_are_equal
    }
}
