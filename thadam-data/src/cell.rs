//! How a cell of a CSV row becomes a JSON value, for `decode: csv` and for sources.

use crate::json::scalar;
use crate::json::value::{Kind, write_string};

/// A cell is a number if JSON would write it so, which `007` and `+31` are not.
#[inline]
pub fn write_cell(cell: &str, json: &mut Vec<u8>) {
    match cell.trim_ascii().as_bytes() {
        [] => json.extend_from_slice(b"null"),
        number if is_number(number) => json.extend_from_slice(number),
        _ => write_string(cell, json),
    }
}

/// Writes the cell with a point and no groups: `1.234,5` as `1234.5`. Returns whether it is a
/// number with that decimal mark.
#[inline]
pub fn plain_number(cell: &str, decimal_comma: bool, plain: &mut String) -> bool {
    let (mark, other) = if decimal_comma { (',', '.') } else { ('.', ',') };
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

/// Whether it is a JSON number, and nothing more.
#[inline]
pub fn is_number(text: &[u8]) -> bool {
    use Kind::{Decimal, Natural, Negative, Scientific};
    matches!(
        scalar::scan(text, 0),
        Some((Natural | Negative | Decimal | Scientific, end)) if end == text.len()
    )
}
