//! Creates a table, adds the columns that it lacks, and refuses one that would lose or repeat data.

use tokio_postgres::types::Type;

use crate::catalog::{Description, Key};
use crate::connection::Connection;
use crate::error::RequestError;
use crate::kind::{Kind, Wire};
use crate::layout::{Column, EVENT_ID, Layout, TIME, quote};
use crate::upsert::Upsert;

/// Every reader of a table waits behind an `ALTER TABLE` that waits for its lock.
const BRIEFLY: &str = "SET LOCAL lock_timeout = '2s'";

/// Other clients may create or alter the table between a look and a change.
const MOST_CHANGES: usize = 8;

/// Makes the table fit. It looks first, since even `IF NOT EXISTS` needs the right to change it.
pub async fn prepare(connection: &mut Connection, layout: &Layout) -> Result<Upsert, RequestError> {
    for _ in 0..MOST_CHANGES {
        let change = match Description::read(connection, &layout.table).await? {
            None => creation(layout),
            Some(found) => {
                // A table that is refused is left as it was.
                let (key, wires) = check(layout, &found).map_err(RequestError::Unfit)?;
                match addition(layout, &found) {
                    Some(change) => change,
                    None => return Ok(Upsert::new(layout, wires, key, &found.signature)),
                }
            }
        };
        let sql = format!("{BRIEFLY}; {change}");
        match connection.ask(|client| client.batch_execute(&sql)).await {
            Ok(()) => tracing::info!("ran {change}"),
            Err(error) if error.is_duplicate() => {}
            Err(error) => return Err(error),
        }
    }
    Err(RequestError::Unfit(
        "its name is taken by a type, or another client keeps changing it".into(),
    ))
}

pub fn creation(layout: &Layout) -> String {
    let define = |column: &Column| match column.name.as_str() {
        EVENT_ID => format!("{} PRIMARY KEY", definition(column)),
        TIME => format!("{} NOT NULL", definition(column)),
        _ => definition(column),
    };
    let columns: Vec<_> = layout.columns.iter().map(define).collect();
    format!("CREATE TABLE {} ({})", layout.table, columns.join(", "))
}

fn addition(layout: &Layout, found: &Description) -> Option<String> {
    let missing = layout.columns.iter().filter(|column| found.column(&column.name).is_none());
    let added: Vec<_> = missing.map(|column| format!("ADD {}", definition(column))).collect();
    (!added.is_empty()).then(|| format!("ALTER TABLE {} {}", layout.table, added.join(", ")))
}

fn definition(column: &Column) -> String {
    format!("{} {}", quote(&column.name), column.kind.sql())
}

/// The key to upsert on, and how to send each column that the table has.
fn check<'a>(layout: &Layout, found: &'a Description) -> Result<(&'a Key, Vec<Wire>), String> {
    let table = &layout.table;
    let is_written = |name: &str| layout.columns.iter().any(|column| column.name == name);
    if !found.is_a_table {
        return Err("it is a view, or something else that has no unique index to catch a repeat; \
                    set `table` to an ordinary table"
            .to_owned());
    }
    if found.is_unlogged {
        return Err(format!(
            "a crash empties an unlogged table; run `ALTER TABLE {table} SET LOGGED`"
        ));
    }
    // With a column such as a serial in the key, an event that is sent again would not conflict.
    let repeats = |name: &String| {
        is_written(name) || found.column(name).is_some_and(|it| it.has_a_constant_default)
    };
    let is_usable =
        |key: &&Key| key.columns.iter().any(|it| it == EVENT_ID) && key.columns.iter().all(repeats);
    let key = found.keys.iter().find(is_usable).ok_or_else(|| lacks_a_key(table, found))?;

    if let Some(column) = found.columns.iter().find(|it| it.needs_a_value && !is_written(&it.name))
    {
        let name = quote(&column.name);
        return Err(format!(
            "dataset `{}` has no value for its column {name}; give that a default, or run \
             `ALTER TABLE {table} ALTER COLUMN {name} DROP NOT NULL`",
            layout.dataset.id()
        ));
    }
    Ok((key, wires(layout, found)?))
}

fn lacks_a_key(table: &str, found: &Description) -> String {
    let addition = match found.column(EVENT_ID) {
        Some(_) => String::new(),
        None => format!("ALTER TABLE {table} ADD COLUMN {EVENT_ID} uuid; "),
    };
    let time = if found.is_partitioned { ", _time" } else { "" };
    format!(
        "it has no unique index that holds {EVENT_ID} and would catch a repeat; run \
         `{addition}CREATE UNIQUE INDEX ON {table} ({EVENT_ID}{time})`"
    )
}

fn wires(layout: &Layout, found: &Description) -> Result<Vec<Wire>, String> {
    let (mut wires, mut unfit, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    for Column { name, kind } in &layout.columns {
        let Some(stored) = found.column(name) else { continue };
        match Type::from_oid(stored.type_id).and_then(|it| kind.wire(&it, stored.modifier)) {
            Some(wire) => wires.push(wire),
            None => {
                let (name, sql) = (quote(name), kind.sql());
                let value = match kind {
                    Kind::Json => format!("to_jsonb({name})"),
                    _ => format!("{name}::{sql}"),
                };
                unfit.push(format!("{name} is {}", stored.type_name));
                changes.push(format!("ALTER COLUMN {name} TYPE {sql} USING {value}"));
            }
        }
    }
    if unfit.is_empty() {
        return Ok(wires);
    }
    Err(format!(
        "{}, which cannot hold every value of dataset `{}` exactly; run `ALTER TABLE {} {}`",
        unfit.join(" and "),
        layout.dataset.id(),
        layout.table,
        changes.join(", ")
    ))
}
