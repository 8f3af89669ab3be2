//! Scenarios that read the same readings from a file, with one more of a dataset's keys in each.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::config::to_file;
use crate::fields::measurement_fields;
use crate::figures::Figures;
use crate::job::Job;
use crate::readings::measurements;
use crate::scale::Scale;
use crate::scenario::Scenario;

const READINGS: u64 = 1_000_000;
const POOL: usize = 20_000;

#[derive(Clone, Copy)]
enum Key {
    None,
    Where,
    Scale,
    Map,
    Expr,
}

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let keys = [
        ("none", Key::None),
        ("where", Key::Where),
        ("scale", Key::Scale),
        ("map", Key::Map),
        ("expr", Key::Expr),
    ];
    let count = scale.of(READINGS) as usize;
    let scenario =
        |(name, key)| Scenario::new(format!("key/{name}"), move |thadam| run(thadam, key, count));
    keys.map(scenario).into()
}

impl Key {
    fn dataset(self) -> Value {
        let mut fields = measurement_fields();
        let mut replace = |new: Value| {
            let named = fields.iter_mut().filter(|field| field["name"] == new["name"]);
            named.for_each(|field| *field = new.clone());
        };
        match self {
            Self::None => {}
            Self::Where => {
                return json!({ "fields": fields, "where": "state == 'run' && rpm >= 1410" });
            }
            Self::Scale => {
                replace(json!({ "name": "rpm", "type": "f64", "scale": 0.1, "offset": 0.05 }))
            }
            Self::Map => {
                replace(json!({ "name": "state", "type": "u8", "map": { "run": 1, "idle": 0 } }))
            }
            Self::Expr => fields.push(
                json!({ "name": "rph", "type": "u32", "expr": "state == 'run' ? rpm * 60 : 0" }),
            ),
        }
        json!({ "fields": fields })
    }

    /// How the envelope of a reading must end, unless it is filtered.
    fn ending(self, line: &str) -> Result<Option<String>> {
        let mut reading: Value = serde_json::from_str(line)?;
        let (rpm, runs) = (reading["rpm"].as_u64().unwrap_or(0), reading["state"] == "run");
        match self {
            Self::Where if !runs || rpm < 1410 => return Ok(None),
            Self::None | Self::Where => {}
            Self::Scale => reading["rpm"] = ((rpm * 10 + 5) as f64 / 100.0).into(),
            Self::Map => reading["state"] = u8::from(runs).into(),
            Self::Expr => reading["rph"] = (if runs { rpm * 60 } else { 0 }).into(),
        }
        Ok(Some(reading.to_string().split_off(1)))
    }
}

/// The rate is that of the readings, also where some are filtered.
fn run(thadam: &Path, key: Key, count: usize) -> Result<Figures> {
    let mut random = fastrand::Rng::with_seed(4);
    let pool: Vec<_> = (0..POOL).map(|_| format!("{{{}}}", measurements(&mut random, 0))).collect();
    let endings = pool.iter().map(|line| key.ending(line)).collect::<Result<Vec<_>>>()?;
    let job = Job::new(pool.iter().cycle().take(count), vec![key.dataset()])?;
    let figures = job.run(thadam, to_file("file"), count)?;
    job.expect_lines("out", endings.iter().cycle().take(count).flatten())?;
    Ok(figures)
}
