//! Numbers as a locale writes them: `12,5`, `1.234,5`, `1 234,5` or `1,234.5`.

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::cell::plain_number;

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// Reads a file's numbers by the mark that the config gives, or else that its other numbers have.
#[derive(Clone)]
pub struct Numbers {
    given: Option<Decimal>,
    has_commas_between_cells: bool,
    saw_point: bool,
    saw_comma: bool,
    with_point: String,
    with_comma: String,
}

impl Numbers {
    pub fn new(given: Option<Decimal>, delimiter: u8) -> Self {
        Self {
            given,
            has_commas_between_cells: delimiter == b',',
            saw_point: false,
            saw_comma: false,
            with_point: String::new(),
            with_comma: String::new(),
        }
    }

    /// A number in its plain form, any other cell as it is, or why it could be two numbers.
    pub fn plain<'a>(&'a mut self, cell: &'a str) -> Result<&'a str, String> {
        if !cell.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first)) {
            return Ok(cell);
        }
        let by_point = plain_number(cell, false, &mut self.with_point);
        let by_comma = plain_number(cell, true, &mut self.with_comma);
        let mark = match (by_point, by_comma) {
            (false, false) => return Ok(cell),
            (true, true) if self.with_point == self.with_comma => Decimal::Point,
            (true, true) => self.settle(cell)?,
            (true, false) => {
                self.saw_point |= cell.contains('.');
                Decimal::Point
            }
            (false, true) => {
                self.saw_comma |= cell.contains(',');
                Decimal::Comma
            }
        };
        Ok(match mark {
            Decimal::Comma if self.given == Some(Decimal::Point) => cell,
            Decimal::Point => &self.with_point,
            Decimal::Comma => &self.with_comma,
        })
    }

    fn settle(&self, cell: &str) -> Result<Decimal, String> {
        match (self.given, self.saw_point, self.saw_comma) {
            (Some(given), ..) => Ok(given),
            (None, true, false) => Ok(Decimal::Point),
            (None, false, true) => Ok(Decimal::Comma),
            (None, _, false) if self.has_commas_between_cells && cell.contains('.') => {
                Ok(Decimal::Point)
            }
            _ => Err(format!(
                "`{cell}` may be {} or {}; set `csv.decimal` to \".\" or \",\"",
                self.with_point, self.with_comma
            )),
        }
    }
}
