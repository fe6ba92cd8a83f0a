//! The host's own spans and events, on stderr.

use std::{env, io};

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::{self, format::FmtSpan},
    prelude::*,
};

use crate::exit::{Result, Stop};

/// Shows them if `SANDPLUG_LOG` names a level.
pub(crate) fn show() -> Result {
    let Some(level) = env::var("SANDPLUG_LOG").ok().filter(|level| !level.is_empty()) else {
        return Ok(());
    };
    let level: LevelFilter = level.parse().map_err(|_| {
        Stop::usage("SANDPLUG_LOG is not a level; set it to `warn`, `info` or `debug`")
    })?;
    // Only ours: other crates log whole messages and headers.
    let ours = Targets::new().with_target("sandplug", level);
    let lines = fmt::layer().with_writer(io::stderr).with_span_events(FmtSpan::CLOSE);
    tracing_subscriber::registry().with(lines).with(ours).init();
    Ok(())
}
