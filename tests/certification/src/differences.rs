//! How two clients' requests differ, and the table of the differences that we mean.

use std::collections::BTreeSet;

use sandplug_standin::Request;

use crate::{Vendor, fields};

const ABSENT: &str = "none";
/// In a table, a request that depends on timing, and so can be missing from any one run.
const AT_TIMES: &str = "at times";

#[derive(Debug)]
pub(super) struct Difference {
    operation: &'static str,
    /// The field, or the route of a request that only one client sends; then the SDK's and ours.
    cells: [String; 3],
}

/// Pairs the requests that share a route, in order.
pub(super) fn between(
    vendor: &Vendor,
    operation: &'static str,
    sdk: &[Request],
    ours: &[Request],
) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut note = |cells: [&str; 3]| {
        found.push(Difference { operation, cells: cells.map(String::from) });
    };
    let mut unpaired: Vec<_> = sdk.iter().filter(|it| !(vendor.is_poll)(it)).collect();
    for request in ours.iter().filter(|it| !(vendor.is_poll)(it)) {
        let route = fields::route(vendor, request);
        let is_twin = |other: &Request| fields::route(vendor, other) == route;
        let Some(twin) = unpaired.iter().position(|it| is_twin(it)).map(|at| unpaired.remove(at))
        else {
            note([&route, ABSENT, "sent"]);
            continue;
        };
        let sides = [twin, request].map(|it| fields::of(vendor, it));
        for name in sides.iter().flat_map(|side| side.keys()).collect::<BTreeSet<_>>() {
            let [sdk, ours] = sides.each_ref().map(|it| it.get(name).map_or(ABSENT, |it| it));
            if sdk != ours {
                note([name, sdk, ours]);
            }
        }
    }
    for request in unpaired {
        note([&fields::route(vendor, request), "sent", ABSENT]);
    }
    found
}

/// What is wrong with the table: each difference that it lacks, and each claim that is out of date.
pub(super) fn against_table(table: &str, differences: &[Difference]) -> Vec<String> {
    let claims: Vec<_> = table
        .lines()
        .filter(|line| line.starts_with('|'))
        .skip(2)
        .flat_map(Claim::all_in)
        .collect();
    let unlisted = differences.iter().filter(|it| !claims.iter().any(|claim| claim.covers(it)));
    let stale = claims.iter().filter(|claim| !claim.cells.contains(&AT_TIMES));
    let stale = stale.filter(|claim| !differences.iter().any(|it| claim.covers(it)));
    unlisted
        .map(|it| format!("not in the table: {} | {}", it.operation, it.cells.join(" | ")))
        .chain(stale.map(|it| format!("no longer true: {} | {:?}", it.operation, it.cells)))
        .collect()
}

/// What a row says of one of its operations and one of its fields.
struct Claim<'a> {
    operation: &'a str,
    cells: [&'a str; 3],
}

impl<'a> Claim<'a> {
    fn all_in(row: &'a str) -> Vec<Self> {
        let cells: Vec<_> = row.trim_matches('|').split('|').map(str::trim).collect();
        let [operations, fields, sdk, ours, reason] = cells[..] else {
            panic!("a row has five cells: {row}");
        };
        assert!(!reason.is_empty(), "a row gives its reason: {row}");
        let claim = |operation, field: &'a str| Self {
            operation,
            cells: [field, sdk, ours].map(|cell| cell.trim_matches('`')),
        };
        let each_field = |operation| fields.split(", ").map(move |field| claim(operation, field));
        operations.split(", ").flat_map(each_field).collect()
    }

    fn covers(&self, difference: &Difference) -> bool {
        ["any", difference.operation].contains(&self.operation)
            && self.cells.iter().zip(&difference.cells).all(|(cell, text)| fits(cell, text))
    }
}

/// `…` stands for any text, but not for a value that is absent.
fn fits(pattern: &str, text: &str) -> bool {
    let pattern = if pattern == AT_TIMES { "sent" } else { pattern };
    let Some((start, rest)) = pattern.split_once('…') else { return pattern == text };
    let Some(tail) = text.strip_prefix(start).filter(|_| text != ABSENT) else { return false };
    (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| fits(rest, tail))
}
