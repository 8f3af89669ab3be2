//! A bar chart of the scenarios that run beside the bridge.

use crate::figures::{Figures, RATE};

const ROW: usize = 22;
const LABEL_WIDTH: f64 = 190.0;
const BAR_WIDTH: f64 = 420.0;

pub fn svg(results: &[(String, Figures)]) -> String {
    // A paced scenario's rate says nothing.
    let compared = |name: &str| {
        let bridge = format!("{}/bridge", name.split('/').next().unwrap_or_default());
        !name.starts_with("steady") && results.iter().any(|(other, _)| *other == bridge)
    };
    let bars: Vec<(&str, f64)> = results
        .iter()
        .filter(|(name, _)| compared(name))
        .filter_map(|(name, figures)| Some((name.as_str(), figures.get(RATE)?)))
        .collect();
    let longest = bars.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
    let (mut rows, mut top) = (String::new(), 2 * ROW);
    for (name, rate) in bars {
        let is_bridge = name.ends_with("/bridge");
        let (width, colour) =
            (BAR_WIDTH * rate / longest, if is_bridge { "#9aa0a6" } else { "#1a6fb5" });
        let (baseline, label_end, figure_start) =
            (top + 13, LABEL_WIDTH - 8.0, LABEL_WIDTH + width + 6.0);
        rows += &format!(
            r#"<text x="{label_end}" y="{baseline}" text-anchor="end">{name}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1}" height="17" fill="{colour}"/><text x="{figure_start:.1}" y="{baseline}">{:.0}</text>"#,
            rate / 1000.0
        );
        rows.push('\n');
        top += if is_bridge { ROW * 3 / 2 } else { ROW };
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="670" height="{top}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="{LABEL_WIDTH}" y="24" font-weight="bold">Thousands of events a second</text>
{rows}</svg>
"#
    )
}
