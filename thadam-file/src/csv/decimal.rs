//! Numbers as a locale writes them: `12,5`, `1.234,5`, `1 234,5` or `1,234.5`.

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::cell::is_number;

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl Decimal {
    /// Writes the cell with a point and no groups. Returns whether it is a number with this mark.
    fn rewrite(self, cell: &str, plain: &mut String) -> bool {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = cell.split_once(mark).map_or((cell, None), |(a, b)| (a, Some(b)));
        let mut groups = whole.split([other, '\u{a0}', '\u{202f}', '\'']);
        let first = groups.next().unwrap_or_default();
        let may_lead = (1..=3).contains(&first.trim_start_matches(['+', '-']).len());
        plain.clear();
        // Instruments write `+1.25E-03`, but `+31` starts a telephone number.
        let unsigned =
            first.strip_prefix('+').filter(|rest| fraction.is_some() && !rest.starts_with('-'));
        plain.push_str(unsigned.unwrap_or(first));
        for group in groups {
            if !may_lead || group.len() != 3 || !group.bytes().all(|it| it.is_ascii_digit()) {
                return false;
            }
            plain.push_str(group);
        }
        // `192.168.100.200` is an address.
        if fraction.is_none() && whole.matches('.').count() == 3 {
            return false;
        }
        plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        is_number(plain.as_bytes())
    }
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
        let by_point = Decimal::Point.rewrite(cell, &mut self.with_point);
        let by_comma = Decimal::Comma.rewrite(cell, &mut self.with_comma);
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
