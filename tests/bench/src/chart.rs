//! The chart of `docs/performance.md`: our time as a share of each peer's.

use std::{collections::BTreeMap, fmt::Write, fs, time::Duration};

use anyhow::Result;
use sandplug_test_guests::target_dir;

const ROW_HEIGHT: usize = 46;
/// The length of a peer's bar.
const FULL_WIDTH: f64 = 640.0;

/// Adds a bar to `target/bench/performance.svg`, which keeps those of groups that ran earlier.
pub(crate) fn compare(measure: &str, peer: &str, ours: Duration, theirs: Duration) -> Result<()> {
    let folder = target_dir().join("bench");
    fs::create_dir_all(&folder)?;
    let stored = folder.join("shares-v1.json");
    let mut shares: BTreeMap<String, f64> =
        fs::read(&stored).map_or(Ok(BTreeMap::new()), |json| serde_json::from_slice(&json))?;
    shares.insert(format!("{measure}, beside {peer}"), ours.div_duration_f64(theirs));
    fs::write(stored, serde_json::to_vec(&shares)?)?;
    Ok(fs::write(folder.join("performance.svg"), draw(shares.into_iter().collect())?)?)
}

fn draw(mut shares: Vec<(String, f64)>) -> Result<String> {
    shares.sort_by(|one, other| one.1.total_cmp(&other.1));
    let height = ROW_HEIGHT * (shares.len() + 1) + 8;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}" font-family="sans-serif" font-size="13">
<rect width="680" height="{height}" fill="#fff"/>
<text x="20" y="26" font-weight="bold">Sandplug's time (blue) as a share of the peer's (grey). Shorter is better.</text>
"##
    );
    for (number, (label, share)) in (1..).zip(shares) {
        let (top, width) = (ROW_HEIGHT * number + 10, FULL_WIDTH * share.min(1.0));
        let (bar, figure) = (top + 6, top + 19);
        let (after, percent) = (26.0 + width.min(FULL_WIDTH - 50.0), share * 100.0);
        writeln!(
            svg,
            r##"<text x="20" y="{top}">{label}</text>
<rect x="20" y="{bar}" width="{FULL_WIDTH}" height="17" fill="#ddd"/>
<rect x="20" y="{bar}" width="{width:.0}" height="17" fill="#2f6fbd"/>
<text x="{after:.0}" y="{figure}">{percent:.0}%</text>"##
        )?;
    }
    Ok(svg + "</svg>\n")
}
