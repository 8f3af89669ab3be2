//! A dataset's `csv`. The doc comments here are the configuration reference.

use schemars::JsonSchema;
use serde::Deserialize;

/// How the rows of `decode: csv` are written.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CsvPayload")]
pub(crate) struct CsvConfig {
    /// The names of the columns. Without it, the first row of each message has them.
    pub columns: Option<Vec<String>>,
    /// What separates the cells, such as `;` or `"\t"`.
    #[serde(default = "comma")]
    pub delimiter: char,
    /// What comes before a number's fraction: `.` or `,`.
    #[serde(default = "point")]
    pub decimal: char,
}

fn comma() -> char {
    ','
}

fn point() -> char {
    '.'
}

impl Default for CsvConfig {
    fn default() -> Self {
        Self { columns: None, delimiter: comma(), decimal: point() }
    }
}

impl CsvConfig {
    /// Each key that is wrong, and what to do.
    pub fn mistakes(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let delimits = self.delimiter.is_ascii() && !"\"\r\n\0".contains(self.delimiter);
        let names_differ = self.columns.as_ref().is_none_or(|names| {
            let different: std::collections::HashSet<_> = names.iter().collect();
            !names.is_empty() && different.len() == names.len()
        });
        let checks = [
            (delimits, "csv.delimiter", "use one ASCII character, and no quote or line end"),
            (".,".contains(self.decimal), "csv.decimal", "use `.` or `,`"),
            (names_differ, "csv.columns", "name each column once, or leave it out for a header"),
        ];
        checks.into_iter().filter(|(holds, ..)| !holds).map(|(_, key, advice)| (key, advice))
    }
}
