//! Benchmarks: `cargo xtask bench [GROUP]...` prints a table for each group.

mod e2b;
mod local;
mod measure;

use anyhow::{Result, bail};

const GROUPS: [&str; 2] = ["local", "e2b"];

#[tokio::main]
async fn main() -> Result<()> {
    let mut groups: Vec<String> = std::env::args().skip(1).collect();
    if groups.is_empty() {
        groups = GROUPS.map(String::from).into();
    }
    for group in groups {
        println!("\n## {group}\n\n| Measure | Result | Target |\n|---|---|---|");
        match group.as_str() {
            "local" => local::run().await?,
            "e2b" => e2b::run().await?,
            _ => bail!("there is no group `{group}`; there are: {}", GROUPS.join(", ")),
        }
    }
    Ok(())
}
