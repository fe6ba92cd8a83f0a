//! Hosts, with their providers, and policies.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use sandplug::{
    AuditEvent, AuditSink, Host, HostBuilder, JsonLines, Policy,
    daytona::{Daytona, DaytonaBuilder},
    docker::{Docker, DockerBuilder},
    e2b::{E2b, E2bBuilder},
    local::{Local, LocalBuilder},
    sandbox::{Home, Provider, feature},
};
use sandplug_cli::toolbox;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    event::{Answer, Fault, Listener, Outcome, ask},
    handle::Object,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Host(Box<Settings>),
    PolicyFile(PathBuf),
    PolicyText(String),
    PolicyTable(Map<String, Value>),
    ToolboxPolicy(toolbox::Options),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    provider: ProviderSettings,
    home: Option<PathBuf>,
    audit: Option<Audit>,
    max_live_sandboxes: Option<u32>,
    max_creates_per_minute: Option<u32>,
    max_plugin_size: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Audit {
    File(PathBuf),
    Listener,
}

#[derive(Deserialize)]
#[serde(
    tag = "name",
    deny_unknown_fields,
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
enum ProviderSettings {
    Local {
        #[serde(default)]
        read_only: Vec<PathBuf>,
        max_processes: Option<u32>,
        proxy: Option<String>,
        no_proxy: Option<String>,
    },
    Docker {
        host: Option<String>,
        image: Option<String>,
        runtime: Option<String>,
        max_processes: Option<u32>,
        proxy: Option<String>,
        no_proxy: Option<String>,
    },
    E2b {
        api_key: Option<String>,
        api_url: Option<String>,
        domain: Option<String>,
        sandbox_url: Option<String>,
        proxy: Option<String>,
        request_timeout_ms: Option<u64>,
        retries: Option<u32>,
    },
    Daytona {
        api_key: Option<String>,
        api_url: Option<String>,
        proxy: Option<String>,
        request_timeout_ms: Option<u64>,
        retries: Option<u32>,
    },
}

/// Lets a builder take a setting that may be absent.
pub(crate) trait With: Sized {
    fn with<T>(self, setting: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match setting {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<T> With for T {}

pub(crate) fn make(request: &str, listener: Listener, ending: &CancellationToken) -> Outcome {
    let policy: Policy = match serde_json::from_str(request)? {
        Request::Host(settings) => {
            let host = build(*settings, ListenerAuditSink { listener, ending: ending.clone() })?;
            let provider = host.provider();
            let features: Vec<_> = feature::ALL.iter().filter(|it| provider.supports(it)).collect();
            let facts = json!({ "provider": provider.name(), "features": features });
            return Ok(Answer::made(facts, Object::Host(host)));
        }
        Request::PolicyFile(path) => Policy::from_file(path)?,
        Request::ToolboxPolicy(options) => toolbox::policy(options)?,
        Request::PolicyText(text) => text.parse()?,
        Request::PolicyTable(table) => toml::to_string(&table)
            .map_err(|_| Fault::usage("a policy cannot hold a null; leave that key out"))?
            .parse()?,
    };
    Ok(Answer::made(Value::Null, Object::Policy(policy.into())))
}

fn build(settings: Settings, asking: ListenerAuditSink) -> Result<Host, Fault> {
    let home = settings.home.map(Home::at);
    let provider = connect(settings.provider, home.clone());
    let builder = Host::builder()
        .shared_provider(provider.map_err(|unfit| Fault::usage(unfit.message()))?)
        .with(home, HostBuilder::home)
        .with(settings.max_live_sandboxes, HostBuilder::max_live_sandboxes)
        .with(settings.max_creates_per_minute, HostBuilder::max_creates_per_minute)
        .with(settings.max_plugin_size, HostBuilder::max_plugin_size);
    let builder = match settings.audit {
        Some(Audit::Listener) => builder.audit(asking),
        Some(Audit::File(path)) => builder.audit(JsonLines::append(&path).map_err(|error| {
            Fault::usage(format!("cannot append to the audit file {}: {error}", path.display()))
        })?),
        None => builder,
    };
    Ok(builder.build()?)
}

fn connect(
    choice: ProviderSettings,
    home: Option<Home>,
) -> sandplug::sandbox::Result<Arc<dyn Provider>> {
    Ok(match choice {
        ProviderSettings::Local { read_only, max_processes, proxy, no_proxy } => Arc::new(
            (read_only.into_iter().fold(Local::builder(), LocalBuilder::read_only))
                .with(home, LocalBuilder::home)
                .with(max_processes, LocalBuilder::max_processes)
                .with(proxy, LocalBuilder::proxy)
                .with(no_proxy, LocalBuilder::no_proxy)
                .build()?,
        ),
        ProviderSettings::Docker { host, image, runtime, max_processes, proxy, no_proxy } => {
            Arc::new(
                Docker::builder()
                    .with(home, DockerBuilder::home)
                    .with(host, DockerBuilder::host)
                    .with(image, DockerBuilder::image)
                    .with(runtime, DockerBuilder::runtime)
                    .with(max_processes, DockerBuilder::max_processes)
                    .with(proxy, DockerBuilder::proxy)
                    .with(no_proxy, DockerBuilder::no_proxy)
                    .build()?,
            )
        }
        ProviderSettings::E2b {
            api_key,
            api_url,
            domain,
            sandbox_url,
            proxy,
            request_timeout_ms,
            retries,
        } => Arc::new(
            E2b::builder()
                .with(api_key, E2bBuilder::api_key)
                .with(api_url, E2bBuilder::api_url)
                .with(domain, E2bBuilder::domain)
                .with(sandbox_url, E2bBuilder::sandbox_url)
                .with(proxy, E2bBuilder::proxy)
                .with(request_timeout_ms.map(Duration::from_millis), E2bBuilder::request_timeout)
                .with(retries, E2bBuilder::retries)
                .build()?,
        ),
        ProviderSettings::Daytona { api_key, api_url, proxy, request_timeout_ms, retries } => {
            Arc::new(
                Daytona::builder()
                    .with(api_key, DaytonaBuilder::api_key)
                    .with(api_url, DaytonaBuilder::api_url)
                    .with(proxy, DaytonaBuilder::proxy)
                    .with(
                        request_timeout_ms.map(Duration::from_millis),
                        DaytonaBuilder::request_timeout,
                    )
                    .with(retries, DaytonaBuilder::retries)
                    .build()?,
            )
        }
    })
}

/// An audit sink in the embedder's language.
struct ListenerAuditSink {
    listener: Listener,
    ending: CancellationToken,
}

impl AuditSink for ListenerAuditSink {
    fn record(&self, event: &AuditEvent) -> io::Result<()> {
        // Node's only thread cannot answer while it waits for the shutdown.
        let answer = tokio::task::block_in_place(|| {
            let asked = ask(Some(&self.listener), "audit", &json!(event));
            futures::executor::block_on(self.ending.run_until_cancelled(asked))
        });
        answer.ok_or(io::ErrorKind::Interrupted)?.map(drop).map_err(io::Error::other)
    }
}
