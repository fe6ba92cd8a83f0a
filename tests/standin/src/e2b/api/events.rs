//! The events of sandboxes that are created and killed, and webhooks that really get them.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{invalid, read_json};
use crate::{
    e2b::{Platform, Refusal, timestamp},
    server::{Answer, Call, Route, lock},
};

const TEAM: &str = "00000000-0000-4000-8000-000000000000";
const MAX_KEPT: usize = 4096;

#[derive(Default)]
pub(in crate::e2b) struct Events {
    /// Newest first.
    past: Mutex<Vec<Value>>,
    webhooks: Mutex<Vec<Webhook>>,
}

struct Webhook {
    id: String,
    settings: Settings,
    created_at: String,
    deliveries: Arc<Mutex<Vec<Value>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Settings {
    name: Option<String>,
    url: Option<String>,
    events: Option<Vec<String>>,
    enabled: Option<bool>,
    signature_secret: Option<String>,
}

fn uuid() -> String {
    format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), fastrand::u64(..1 << 48))
}

impl Events {
    pub(in crate::e2b) fn announce(&self, what: &str, sandbox: &str, template: &str) {
        let (id, kind, time) =
            (uuid(), format!("sandbox.lifecycle.{what}"), timestamp(chrono::Utc::now()));
        // A listing is in camel case, and a delivery in snake case.
        let event = |keys: [&str; 5]| {
            let shared = [("id", &*id), ("version", "v2"), ("type", &kind), ("timestamp", &time)];
            let own = keys.into_iter().zip([sandbox, sandbox, template, template, TEAM]);
            Value::from(
                shared
                    .into_iter()
                    .chain(own)
                    .map(|(key, it)| (key.into(), it.into()))
                    .collect::<Map<_, _>>(),
            )
        };
        let mut past = lock(&self.past);
        past.truncate(MAX_KEPT);
        past.insert(
            0,
            event([
                "sandboxId",
                "sandboxExecutionId",
                "sandboxTemplateId",
                "sandboxBuildId",
                "sandboxTeamId",
            ]),
        );
        let body = event([
            "sandbox_id",
            "sandbox_execution_id",
            "sandbox_template_id",
            "sandbox_build_id",
            "sandbox_team_id",
        ])
        .to_string();

        let wants = |it: &&Webhook| {
            it.settings.enabled != Some(false)
                && it.settings.events.iter().flatten().any(|it| *it == kind)
        };
        for Webhook { settings, deliveries, .. } in lock(&self.webhooks).iter().filter(wants) {
            let [url, secret] = [&settings.url, &settings.signature_secret]
                .map(|it| it.clone().unwrap_or_default());
            let mut group = json!({ "eventId": id, "eventType": kind, "sandboxId": sandbox })
                .as_object()
                .cloned()
                .unwrap_or_default();
            let (body, deliveries) = (body.clone(), Arc::clone(deliveries));
            tokio::spawn(async move {
                let status = if deliver(&url, &secret, &body).await == Some(true) {
                    "success"
                } else {
                    "failed"
                };
                group.insert("attempts".into(), json!([{ "id": uuid(), "status": status, "requestBody": body, "requestUrl": url }]));
                lock(&deliveries).push(group.into());
            });
        }
    }
}

/// Only ever to loopback.
async fn deliver(url: &str, secret: &str, body: &str) -> Option<bool> {
    let rest = url.strip_prefix("http://")?;
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let address = host.parse().ok().filter(|it: &SocketAddr| it.ip().is_loopback())?;
    let signature = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(format!("{secret}{body}")));
    let request = format!(
        "POST /{path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\ncontent-type: application/json\r\n\
         e2b-signature: {signature}\r\ne2b-delivery-id: {}\r\ncontent-length: {}\r\n\r\n{body}",
        uuid(),
        body.len()
    );
    let (mut stream, mut status) = (TcpStream::connect(address).await.ok()?, [0; 10]);
    stream.write_all(request.as_bytes()).await.ok()?;
    stream.read_exact(&mut status).await.ok().map(|_| status.ends_with(b" 2"))
}

impl Webhook {
    fn view(&self) -> Value {
        let Settings { name, url, events, enabled, .. } = &self.settings;
        json!({
            "id": self.id, "teamId": TEAM, "name": name, "createdAt": self.created_at,
            "url": url, "enabled": enabled.unwrap_or(true), "events": events,
        })
    }
}

pub(super) async fn serve(
    platform: &Platform,
    call: &Call,
    route: &Route,
) -> Result<Answer, Refusal> {
    let Some(rest) = route.pattern.strip_prefix("/events/webhooks") else {
        return list(platform, call, route.value(0));
    };
    let change: Option<Settings> =
        if matches!(call.method(), "POST" | "PATCH") { Some(read_json(call).await?) } else { None };
    let mut all = lock(&platform.events.webhooks);
    if rest.is_empty() {
        let Some(settings) = change else {
            return Ok(Answer::json(200, &all.iter().map(Webhook::view).collect()));
        };
        if [&settings.name, &settings.url, &settings.signature_secret].iter().any(|it| it.is_none())
            || settings.events.is_none()
        {
            return Err(invalid("name, url, events and signatureSecret are required"));
        }
        let webhook = Webhook {
            id: uuid(),
            settings,
            created_at: timestamp(chrono::Utc::now()),
            deliveries: Arc::default(),
        };
        let answer = Answer::json(201, &webhook.view());
        all.push(webhook);
        return Ok(answer);
    }
    let webhook = all
        .iter_mut()
        .find(|it| it.id == route.value(0))
        .ok_or_else(|| Refusal::new(404, "webhook not found"))?;
    if let Some(new) = change {
        let old = &mut webhook.settings;
        (old.name, old.url) = (new.name.or(old.name.take()), new.url.or(old.url.take()));
        (old.events, old.enabled) = (new.events.or(old.events.take()), new.enabled.or(old.enabled));
        old.signature_secret = new.signature_secret.or(old.signature_secret.take());
    }
    let deliveries = lock(&webhook.deliveries).clone();
    let failed = deliveries
        .iter()
        .filter(|it| it.pointer("/attempts/0/status") == Some(&json!("failed")))
        .count();
    let answer = match rest {
        "/{id}/deliveries" => json!({ "data": deliveries, "nextCursor": null }),
        "/{id}/stats" => json!({ "buckets": [], "total": deliveries.len(), "failed": failed }),
        _ if call.method() == "DELETE" => {
            all.retain(|it| it.id != route.value(0));
            return Ok(Answer::empty(200));
        }
        _ => webhook.view(),
    };
    Ok(Answer::json(200, &answer))
}

fn list(platform: &Platform, call: &Call, sandbox: &str) -> Result<Answer, Refusal> {
    let (offset, limit) =
        (call.parsed("offset").map_err(invalid)?, call.parsed("limit").map_err(invalid)?);
    let limit = Some(limit.unwrap_or(10)).filter(|it| (1..=100).contains(it));
    let limit = limit.ok_or_else(|| invalid("limit must be from 1 to 100"))?;
    let types = call.queries("types");
    let is_wanted = |event: &&Value| {
        let text = |key| event.get(key).and_then(Value::as_str).unwrap_or_default();
        (sandbox.is_empty() || text("sandboxId") == sandbox)
            && (types.is_empty() || types.iter().any(|it| it == text("type")))
    };
    let past = lock(&platform.events.past);
    Ok(Answer::json(
        200,
        &past.iter().filter(is_wanted).skip(offset.unwrap_or(0)).take(limit).cloned().collect(),
    ))
}
