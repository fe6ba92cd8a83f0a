//! The providers that the plugins run on.

use std::{collections::BTreeMap, net::SocketAddr, path::Path, sync::Arc};

use sandplug::{
    daytona::Daytona,
    docker::Docker,
    e2b::E2b,
    local::Local,
    sandbox::{Home, Provider},
};
use sandplug_standin::{Fault, Request, Rule, Site, daytona, e2b, engine::Engine};

/// One for all tests and all runs, so that a plugin is compiled only when it changes.
pub(crate) fn home() -> Home {
    Home::at(Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins-home"))
}

/// The server behind a cloud provider.
pub(crate) enum StandIn {
    E2b(e2b::StandIn),
    Daytona(daytona::StandIn),
}

/// Where a test's sandboxes run.
#[derive(Clone, Copy)]
pub(crate) enum Backend {
    Local,
    #[cfg_attr(not(feature = "cloud"), allow(dead_code, reason = "only the full tier uses it"))]
    Docker,
    /// Starts a stand-in, whose sandboxes may reach a loopback server as if it were public.
    Cloud(fn(Option<SocketAddr>) -> StandIn),
}

impl Backend {
    pub(crate) fn start_standin(self, server: Option<SocketAddr>) -> Option<StandIn> {
        if let Self::Cloud(start) = self { Some(start(server)) } else { None }
    }

    /// A new client. That of a cloud needs its stand-in.
    pub(crate) fn client(self, standin: Option<&StandIn>) -> Arc<dyn Provider> {
        let Self::Docker = self else { return client(standin) };
        let Some(engine) = Engine::shared() else {
            panic!("the full tier needs an engine; see docs/contributing.md");
        };
        Arc::new(docker(engine, home()))
    }
}

pub(crate) fn docker(engine: &Engine, home: Home) -> Docker {
    Docker::builder().home(home).host(engine.host()).image(engine.image()).build().unwrap()
}

macro_rules! either {
    ($standin:expr, $($call:tt)+) => {
        match $standin {
            StandIn::E2b(standin) => standin.$($call)+,
            StandIn::Daytona(standin) => standin.$($call)+,
        }
    };
}

impl StandIn {
    pub(crate) fn e2b(server: Option<SocketAddr>) -> Self {
        Self::e2b_on(e2b::Plan::Pro, server)
    }

    pub(crate) fn e2b_on(plan: e2b::Plan, server: Option<SocketAddr>) -> Self {
        let standin = e2b::StandIn::builder().home(home()).plan(plan);
        let standin =
            server.into_iter().fold(standin, |it, at| it.public_server(at, Site::PUBLIC_IP));
        Self::E2b(standin.start().unwrap())
    }

    pub(crate) fn daytona(server: Option<SocketAddr>) -> Self {
        // Every second habit, and a log that evicts nothing however slow its reader is.
        let standin =
            daytona::StandIn::builder().home(home()).seed(0x5555).max_log_bytes(usize::MAX);
        let standin =
            server.into_iter().fold(standin, |it, at| it.public_server(at, Site::PUBLIC_IP));
        let standin = standin.start().unwrap();
        standin.write_build_log(b"built\n", true);
        Self::Daytona(standin)
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        either!(self, requests())
    }

    pub(crate) fn take_requests(&self) -> Vec<Request> {
        either!(self, take_requests())
    }

    pub(crate) fn sandbox_ids(&self) -> Vec<String> {
        either!(self, sandbox_ids())
    }

    pub(crate) fn inject(&self, rule: Rule, fault: Fault) {
        either!(self, inject(rule, fault));
    }

    #[allow(dead_code, reason = "for the test of faults")]
    pub(crate) fn clear_faults(&self) {
        either!(self, clear_faults());
    }

    /// How many requests to create a sandbox it has had.
    pub(crate) fn creates(&self) -> usize {
        let is_create = |it: &&Request| it.method == "POST" && it.path == self.create_route();
        self.requests().iter().filter(is_create).count()
    }

    pub(crate) fn create_route(&self) -> &'static str {
        match self {
            Self::E2b(_) => "/v2/sandboxes",
            Self::Daytona(_) => "/sandboxes",
        }
    }

    pub(crate) fn env(&self) -> BTreeMap<String, String> {
        either!(self, env())
    }
}

/// A new client of a stand-in, or else of this machine's sandboxes.
pub(crate) fn client(standin: Option<&StandIn>) -> Arc<dyn Provider> {
    let vars = standin.map(StandIn::env).unwrap_or_default();
    match standin {
        Some(StandIn::E2b(_)) => Arc::new(E2b::builder().vars(vars).build().unwrap()),
        Some(StandIn::Daytona(_)) => Arc::new(Daytona::builder().vars(vars).build().unwrap()),
        None => Arc::new(Local::builder().home(home()).build().unwrap()),
    }
}
