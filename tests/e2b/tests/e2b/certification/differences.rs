//! How two clients' requests differ, and the table of the differences that we mean.

use std::collections::BTreeSet;

use sandplug_standin::e2b::Request;

use super::fields;

const TABLE: &str = include_str!("../../../differences.md");
const ABSENT: &str = "none";

#[derive(Debug)]
pub(super) struct Difference {
    operation: &'static str,
    /// The field, or the route of a request that only one client sends; then the SDK's and ours.
    cells: [String; 3],
}

/// Pairs the requests that share a route, in order.
pub(super) fn between(
    operation: &'static str,
    sdk: &[Request],
    ours: &[Request],
) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut note = |cells: [&str; 3]| {
        found.push(Difference { operation, cells: cells.map(String::from) });
    };
    let mut unpaired = sdk.iter().peekable();
    for request in ours {
        let route = fields::route(request);
        let Some(twin) = unpaired.next_if(|twin| fields::route(twin) == route) else {
            note([&route, ABSENT, "sent"]);
            continue;
        };
        let sides = [twin, request].map(fields::of);
        for name in sides.iter().flat_map(|side| side.keys()).collect::<BTreeSet<_>>() {
            let [sdk, ours] = sides.each_ref().map(|it| it.get(name).map_or(ABSENT, |it| it));
            if sdk != ours {
                note([name, sdk, ours]);
            }
        }
    }
    unpaired.for_each(|request| note([&fields::route(request), "sent", ABSENT]));
    found
}

/// What is wrong with the table: each difference that it lacks, and each claim that is out of date.
pub(super) fn against_table(differences: &[Difference]) -> Vec<String> {
    let claims: Vec<_> = TABLE
        .lines()
        .filter(|line| line.starts_with('|'))
        .skip(2)
        .flat_map(Claim::all_in)
        .collect();
    let unlisted = differences.iter().filter(|it| !claims.iter().any(|claim| claim.covers(it)));
    let stale = claims.iter().filter(|claim| !differences.iter().any(|it| claim.covers(it)));
    unlisted
        .map(|it| format!("not in the table: {} | {}", it.operation, it.cells.join(" | ")))
        .chain(stale.map(|it| format!("no longer true: {} | {:?}", it.operation, it.cells)))
        .collect()
}

/// What a row says of one of its operations and one of its fields.
struct Claim {
    operation: &'static str,
    cells: [&'static str; 3],
}

impl Claim {
    fn all_in(row: &'static str) -> Vec<Self> {
        let cells: Vec<_> = row.trim_matches('|').split('|').map(str::trim).collect();
        let [operations, fields, sdk, ours, reason] = cells[..] else {
            panic!("a row has five cells: {row}");
        };
        assert!(!reason.is_empty(), "a row gives its reason: {row}");
        let claim = |operation, field: &'static str| Self {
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
    let Some((start, rest)) = pattern.split_once('…') else { return pattern == text };
    let Some(tail) = text.strip_prefix(start).filter(|_| text != ABSENT) else { return false };
    (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| fits(rest, tail))
}
