//! The providers that the plugins run on.

use std::{path::Path, sync::Arc};

use sandplug::{
    e2b::E2b,
    local::Local,
    sandbox::{Home, Provider},
};
use sandplug_standin::e2b::StandIn;

/// A provider, and the stand-in behind it if there is one.
pub(crate) type Backend = (Arc<dyn Provider>, Option<StandIn>);

/// One for all tests and all runs, so that a plugin is compiled only when it changes.
pub(crate) fn home() -> Home {
    Home::at(Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins-home"))
}

pub(crate) fn local() -> Backend {
    (client(None), None)
}

pub(crate) fn e2b() -> Backend {
    let standin = StandIn::builder().home(home()).start().unwrap();
    (client(Some(&standin)), Some(standin))
}

/// A new client of a stand-in, or else of this machine's sandboxes.
pub(crate) fn client(standin: Option<&StandIn>) -> Arc<dyn Provider> {
    match standin {
        Some(standin) => Arc::new(E2b::builder().vars(standin.env()).build().unwrap()),
        None => Arc::new(Local::builder().home(home()).build().unwrap()),
    }
}
