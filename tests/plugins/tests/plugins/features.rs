//! The manual's table of features, against what each provider says.

use std::{fs, sync::Arc};

use sandplug::{docker::Docker, sandbox::feature};
use sandplug_test_guests::workspace;

use crate::providers::{StandIn, client, home};

#[test]
fn the_table_in_the_manual_is_what_supports_says() {
    let page = fs::read_to_string(workspace().join("docs/providers.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Feature |"));
    let rows = table.take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<_>> =
        rows.map(|row| row.split('|').map(str::trim).skip(1).collect()).collect();
    let standins = [None, Some(StandIn::e2b(None)), Some(StandIn::daytona(None))];
    let mut providers: Vec<_> = standins.iter().map(|standin| client(standin.as_ref())).collect();
    // It answers without asking its engine.
    let nowhere = format!("unix://{}/absent.sock", env!("CARGO_TARGET_TMPDIR"));
    providers.push(Arc::new(Docker::builder().home(home()).host(nowhere).build().unwrap()));

    for provider in providers {
        let column = rows[0].iter().position(|name| name.contains(provider.name())).unwrap();
        let mut said = Vec::new();
        for row in &rows[2..] {
            said.extend(row[0].split(", ").map(|name| (name.trim_matches('`'), row[column])));
        }
        let answer = |name| match name {
            // That depends on the machine.
            feature::SEPARATE_USERS if provider.name() == "local" => {
                "[in an image](local.md#users)"
            }
            _ if provider.supports(name) => "yes",
            _ => "no",
        };
        let mut real: Vec<_> = feature::ALL.iter().map(|&name| (name, answer(name))).collect();
        said.sort_unstable();
        real.sort_unstable();
        assert_eq!(said, real, "{}", provider.name());
    }
}
