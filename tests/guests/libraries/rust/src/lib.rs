//! Has each library come up with 42.

use base64::Engine;
use pulldown_cmark::{Event, Parser};
use sandplug_guest::{Context, Result, anyhow, bail, plugin, tool};

plugin! { tools: [call], capabilities: [] }

/// Calls one.
#[tool]
fn call(library: String, url: String) -> Result<String> {
    Ok(match &*library {
        "base64" => String::from_utf8(base64::prelude::BASE64_STANDARD.decode("NDI=")?)?,
        "chrono" => {
            let now = chrono::Utc::now();
            (now + chrono::Days::new(42) - now).num_days().to_string()
        }
        "csv" => {
            csv::Reader::from_reader(&b"a\n42"[..]).records().next().context("none")??[0].into()
        }
        "minijinja" => minijinja::render!("{{ n * 7 }}", n => 6),
        "pulldown-cmark" => match Parser::new("# 42").nth(1) {
            Some(Event::Text(text)) => text.to_string(),
            other => bail!("{other:?}"),
        },
        "regex" => regex::Regex::new(r"\D")?.replace_all("a4b2", "").into(),
        "scraper" => {
            let bold = scraper::Selector::parse("p b").map_err(|error| anyhow!("{error}"))?;
            scraper::Html::parse_fragment("<p><b>42</b>")
                .select(&bold)
                .flat_map(|it| it.text())
                .collect()
        }
        "toml" => toml::from_str::<toml::Table>("a = 42")?["a"].to_string(),
        "url" => url::Url::parse(&url)?.join("a?42")?.query().context("none")?.into(),
        "uuid" => (uuid::Uuid::new_v4().urn().to_string().len() - "urn".len()).to_string(),
        _ => bail!("no library `{library}`"),
    })
}
