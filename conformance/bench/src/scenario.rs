//! One measurement, by the name that selects it.

use std::path::Path;

use anyhow::Result;

use crate::figures::Figures;

/// It is given the binary to time.
type Run = dyn Fn(&Path) -> Result<Figures>;

pub struct Scenario {
    pub name: String,
    pub run: Box<Run>,
}

impl Scenario {
    pub fn new(name: impl Into<String>, run: impl Fn(&Path) -> Result<Figures> + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }
}
