//! Every credential that the stand-in has given out.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, SystemTime},
};

use crate::server::{Call, lock, random_name};

pub(super) const PROJECT_ID: &str = "prj_standin";

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Grant {
    /// What a JWT is exchanged for.
    Project,
    Events,
    /// An absent list allows everything.
    Sandbox {
        id: String,
        operations: Option<Vec<String>>,
        ports: Option<Vec<u16>>,
    },
    File {
        id: String,
        method: String,
        path: String,
        expires: String,
    },
    Preview {
        id: String,
        port: u16,
    },
}

impl Grant {
    pub(super) fn whole_sandbox(id: &str) -> Self {
        Self::Sandbox { id: id.into(), operations: None, ports: None }
    }
}

pub(super) struct Tokens {
    pub(super) api_key: String,
    pub(super) jwt: String,
    issued: Mutex<HashMap<String, (Grant, SystemTime)>>,
}

impl Tokens {
    pub(super) fn new() -> Self {
        let jwt = [12, 24, 16].map(random_name).join(".");
        Self { api_key: format!("dtn_{}", random_name(40)), jwt, issued: Mutex::default() }
    }

    pub(super) fn issue(&self, grant: Grant, expires_at: SystemTime) -> String {
        let token = random_name(32);
        lock(&self.issued).insert(token.clone(), (grant, expires_at));
        token
    }

    pub(super) fn grant(&self, token: &str) -> Option<Grant> {
        let issued = lock(&self.issued);
        issued.get(token).filter(|(_, end)| *end > SystemTime::now()).map(|(it, _)| it.clone())
    }

    pub(super) fn revoke(&self, token: &str) {
        lock(&self.issued).remove(token);
    }

    /// Has them expire after `delay`, if not sooner.
    pub(super) fn retire(&self, delay: Duration, is_retired: impl Fn(&Grant) -> bool) {
        for (_, end) in lock(&self.issued).values_mut().filter(|(grant, _)| is_retired(grant)) {
            *end = (SystemTime::now() + delay).min(*end);
        }
    }

    pub(super) fn pass_time(&self, time: Duration) {
        lock(&self.issued).values_mut().for_each(|(_, end)| *end -= time);
    }
}

pub(super) fn bearer(call: &Call) -> &str {
    call.header("authorization").and_then(|value| value.strip_prefix("Bearer ")).unwrap_or("")
}
