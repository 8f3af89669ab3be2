//! The table and the columns that a dataset's events go to, and what `validate` finds in their names.

use std::collections::HashMap;
use std::sync::Arc;

use thadam_plugin::Setup;
use thadam_plugin::dataset::Dataset;
use thadam_plugin::event::Event;
use thadam_plugin::template::{Piece, Template};

use crate::kind::Kind;

pub const EVENT_ID: &str = "_event_id";
pub const TIME: &str = "_time";
pub const INGEST_TIME: &str = "_ingest_time";

/// Every layout starts with these.
const BUILT_IN: [(&str, Kind); 5] = [
    (EVENT_ID, Kind::Id),
    (TIME, Kind::Time),
    ("_event_time", Kind::Time),
    (INGEST_TIME, Kind::Time),
    ("_quality_status", Kind::Text),
];

const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
const LONGEST_NAME: usize = 63;
const MOST_COLUMNS: usize = 1600;

pub struct Layout {
    pub dataset: Arc<Dataset>,
    /// As SQL writes it, with its quotes.
    pub table: String,
    /// The built-in ones, the levels, and then the fields or `record`.
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    pub kind: Kind,
}

/// A name as SQL writes it, whatever is in it.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// An error is words that follow the name.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    if name.is_empty() {
        Err("is empty")
    } else if name.contains('\0') {
        Err("has a NUL in it")
    } else if name.len() > LONGEST_NAME {
        Err("is over 63 bytes long, so PostgreSQL would cut it short")
    } else {
        Ok(())
    }
}

impl Layout {
    /// One for each of the sink's datasets that has records.
    pub fn of_datasets(table: &Template, setup: &mut Setup<'_>) -> Option<Vec<Self>> {
        let is_fixed = |piece: &Piece| matches!(piece, Piece::Text(_) | Piece::Dataset);
        if !table.pieces().iter().all(is_fixed) {
            let mistake = "`table` takes no placeholder but `{dataset}`, so that no message can \
                           make a table; each level is a column";
            return setup.checked("table", Err(mistake));
        }
        let mut layouts = Vec::new();
        for dataset in setup.datasets().to_vec() {
            if !dataset.has_records() {
                let message = format!(
                    "dataset `{}` does not decode to records, so all its events would go to \
                     quarantine; leave it out of `datasets`",
                    dataset.id()
                );
                setup.warn("datasets", message);
                continue;
            }
            let table = setup.checked("table", table_name(table, dataset.id()))?;
            let layout = Self { table, columns: columns_of(&dataset), dataset };
            layout.check_columns(setup);
            layouts.push(layout);
        }
        check_shared_tables(&layouts, setup);
        Some(layouts)
    }

    /// Which of `layouts` is the event's, or the reason to reject it.
    #[inline]
    pub fn position(layouts: &[Self], event: &Event<'_>) -> Result<usize, String> {
        let id = event.dataset.id();
        layouts.iter().position(|layout| layout.dataset.id() == id).ok_or_else(|| {
            format!(
                "dataset `{id}` does not decode to records, so its events make no row; set its \
                 `decode` to json or text"
            )
        })
    }

    fn check_columns(&self, setup: &mut Setup<'_>) {
        let id = self.dataset.id();
        let mut folded = HashMap::new();
        for Column { name, .. } in &self.columns {
            let like = folded.insert(name.to_ascii_lowercase(), name);
            let problem = match check_name(name) {
                Err(problem) => problem,
                Ok(()) if SYSTEM_COLUMNS.contains(&name.as_str()) => {
                    "is the name of a column that PostgreSQL gives every table"
                }
                Ok(()) if like == Some(name) => "is the name of a column of the sink's own",
                Ok(()) => {
                    if let Some(like) = like {
                        let message = format!(
                            "dataset `{id}` has the columns `{like}` and `{name}`, which a query \
                             tells apart only in quotes; rename one"
                        );
                        setup.warn("table", message);
                    }
                    continue;
                }
            };
            let name = name.escape_debug();
            setup.error("table", format!("`{name}` of dataset `{id}` {problem}; rename it"));
        }
        if self.columns.len() > MOST_COLUMNS {
            let message = format!(
                "dataset `{id}` needs {} columns, and a table has {MOST_COLUMNS} at most; gather \
                 some fields in a `record`",
                self.columns.len()
            );
            setup.error("table", message);
        }
    }
}

fn columns_of(dataset: &Dataset) -> Vec<Column> {
    let schema = dataset.schema();
    let levels = schema.levels.iter().map(|level| (level.as_str(), Kind::Text));
    let fields = schema.fields.iter().flatten();
    let fields = fields.map(|field| (field.name.as_str(), Kind::of(&field.field_type)));
    let record = schema.fields.is_none().then_some(("record", Kind::Json));
    let all = BUILT_IN.into_iter().chain(levels).chain(fields).chain(record);
    all.map(|(name, kind)| Column { name: name.to_owned(), kind }).collect()
}

fn table_name(template: &Template, dataset: &str) -> Result<String, String> {
    // Only a dot of the template's own ends the schema's name.
    let (mut parts, mut part) = (Vec::new(), String::new());
    for piece in template.pieces() {
        let Piece::Text(text) = piece else {
            part.push_str(dataset);
            continue;
        };
        if text.contains('"') {
            return Err("write the name without quotes: it is taken as it stands".to_owned());
        }
        for (index, text) in text.split('.').enumerate() {
            parts.extend((index > 0).then(|| std::mem::take(&mut part)));
            part.push_str(text);
        }
    }
    parts.push(part);
    if parts.len() > 2 {
        return Err("write it as `TABLE` or `SCHEMA.TABLE`; the database is in `url`".to_owned());
    }
    for part in &parts {
        check_name(part).map_err(|problem| format!("`{}` {problem}", part.escape_debug()))?;
    }
    if parts[0].starts_with("pg_") {
        return Err(format!("`{}` starts with `pg_`, as PostgreSQL's own names do", parts[0]));
    }
    Ok(parts.iter().map(|part| quote(part)).collect::<Vec<_>>().join("."))
}

fn check_shared_tables(layouts: &[Layout], setup: &mut Setup<'_>) {
    let mut first_uses = HashMap::new();
    for Layout { dataset, table, columns } in layouts {
        for Column { name, kind } in columns {
            let (id, sql) = (dataset.id(), kind.sql());
            let (other, other_sql) = *first_uses.entry((table, name)).or_insert((id, sql));
            if other != id && other_sql != sql {
                let message = format!(
                    "the column `{name}` of {table} is {other_sql} for dataset `{other}` and {sql} \
                     for `{id}`; give it one type, or put `{{dataset}}` in `table`"
                );
                setup.error("table", message);
            }
        }
    }
}
