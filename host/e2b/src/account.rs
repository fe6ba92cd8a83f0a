//! Secrets, events, webhooks, metrics and the catalogue of templates.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use reqwest::Method;
use sandplug_sandbox::{AccountRequest, Failure, FailureKind, Result};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    api::{Api, MISSING, collect, segment},
    http::{malformed, without_nulls},
};

/// Whether a delivery's `e2b-signature` header is right for its exact body.
///
/// A delivery can come again, and so can be replayed: go by the event's `id`.
pub fn verify_webhook(secret: &str, body: &[u8], signature: &str) -> bool {
    let expected = BASE64_STANDARD_NO_PAD
        .encode(Sha256::new_with_prefix(secret).chain_update(body).finalize());
    // E2B's is no HMAC, so a forger could extend a signed body. The extension is never JSON.
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok();
    // Digests are compared, so that the time it takes says nothing of the signature.
    !secret.is_empty() && is_json && Sha256::digest(expected) == Sha256::digest(signature)
}

/// A name as one part of a path.
pub(crate) fn part(name: &str) -> Result<String> {
    segment(name).ok_or_else(|| {
        Failure::new(FailureKind::NotFound, MISSING, "the account has nothing with that name or id")
    })
}

impl Api {
    pub(crate) async fn account(&self, request: &AccountRequest) -> Result<Value> {
        use sandplug_sandbox::AccountArea::{Secrets, Tags, Templates, Webhooks};

        match request.area() {
            Secrets => self.secrets(request).await.map(without_placeholders),
            Webhooks => self.webhooks(request).await,
            Templates => self.catalogue(request).await,
            Tags => self.tags(request).await,
            _ => self.observations(request).await,
        }
    }

    async fn secrets(&self, request: &AccountRequest) -> Result<Value> {
        let path = |name| Ok::<_, Failure>(format!("/secrets/{}", part(name)?));
        match request {
            AccountRequest::ListSecrets => self.all("/secrets").await,
            AccountRequest::GetSecret { name } => self.read(&path(name)?, Value::Null).await,
            AccountRequest::DeleteSecret { name } => {
                self.write(Method::DELETE, &path(name)?, Value::Null).await
            }
            AccountRequest::SetSecret { hosts, .. } if !hosts.is_empty() => {
                let message = "E2B cannot limit a secret to certain hosts; leave `hosts` empty, \
                    and name the hosts in the sandbox's header rules";
                Err(Failure::new(FailureKind::Unsupported, "secret.hosts", message))
            }
            AccountRequest::SetSecret { name, secret, .. } => {
                let value = secret.expose_secret();
                match self.write(Method::POST, &path(name)?, json!({ "value": value })).await {
                    Err(failure) if failure.code() == MISSING => {
                        self.write(
                            Method::POST,
                            "/secrets",
                            json!({ "name": name, "value": value }),
                        )
                        .await
                    }
                    updated => updated,
                }
            }
            _ => Err(request.unsupported()),
        }
    }

    async fn webhooks(&self, request: &AccountRequest) -> Result<Value> {
        const ALL: &str = "/events/webhooks";
        let path = |id, rest| Ok::<_, Failure>(format!("{ALL}/{}{rest}", part(id)?));
        match request {
            AccountRequest::ListWebhooks => self.read(ALL, Value::Null).await,
            AccountRequest::GetWebhook { id } => self.read(&path(id, "")?, Value::Null).await,
            AccountRequest::CreateWebhook { name, url, events, secret } => {
                let body = json!({ "name": name, "url": url, "events": events, "signatureSecret": secret.expose_secret() });
                self.write(Method::POST, ALL, body).await
            }
            AccountRequest::UpdateWebhook { id, name, url, events, secret } => {
                let (events, secret) = (
                    Some(events).filter(|it| !it.is_empty()),
                    secret.as_ref().map(ExposeSecret::expose_secret),
                );
                let body = json!({ "name": name, "url": url, "events": events, "signatureSecret": secret });
                self.write(Method::PATCH, &path(id, "")?, without_nulls(body)).await
            }
            AccountRequest::EnableWebhook { id, enabled } => {
                self.write(Method::PATCH, &path(id, "")?, json!({ "enabled": enabled })).await
            }
            AccountRequest::DeleteWebhook { id } => {
                self.write(Method::DELETE, &path(id, "")?, Value::Null).await
            }
            AccountRequest::ListDeliveries { id, cursor } => {
                self.read(&path(id, "/deliveries")?, json!({ "cursor": cursor })).await
            }
            AccountRequest::GetWebhookStatistics { id } => {
                self.read(&path(id, "/stats")?, Value::Null).await
            }
            AccountRequest::VerifyWebhook { secret, body, signature } => {
                Ok(verify_webhook(secret.expose_secret(), body, signature).into())
            }
            _ => Err(request.unsupported()),
        }
    }

    async fn observations(&self, request: &AccountRequest) -> Result<Value> {
        match request {
            AccountRequest::ListEvents { sandbox_id, types, offset, limit } => {
                let one = sandbox_id.as_deref().map(part).transpose()?.map(|id| format!("/{id}"));
                let path = format!("/events/sandboxes{}", one.unwrap_or_default());
                self.read(&path, json!({ "types": types, "offset": offset, "limit": limit })).await
            }
            AccountRequest::ListTeamMetrics { team, start, end } => {
                self.read(
                    &format!("/teams/{}/metrics", part(team)?),
                    json!({ "start": start, "end": end }),
                )
                .await
            }
            AccountRequest::GetTeamPeak { team, metric, start, end } => {
                let query = json!({ "metric": metric, "start": start, "end": end });
                self.read(&format!("/teams/{}/metrics/max", part(team)?), query).await
            }
            AccountRequest::ListSandboxMetrics { sandbox_ids } => {
                self.read("/sandboxes/metrics", json!({ "sandbox_ids": sandbox_ids.join(",") }))
                    .await
            }
            _ => Err(request.unsupported()),
        }
    }

    async fn catalogue(&self, request: &AccountRequest) -> Result<Value> {
        let path = |name, rest| Ok::<_, Failure>(format!("/templates/{}{rest}", part(name)?));
        let build = |name, id, rest| {
            Ok::<_, Failure>(format!("{}/builds/{}{rest}", path(name, "")?, part(id)?))
        };
        match request {
            AccountRequest::ListTemplates => self.all("/v2/templates").await,
            AccountRequest::ListDefaultTemplates => {
                self.read("/default-templates", Value::Null).await
            }
            AccountRequest::GetTemplate { name } => {
                self.read(&format!("/v2{}", path(name, "")?), Value::Null).await
            }
            AccountRequest::GetTemplateHistory { name } => {
                self.read(&path(name, "")?, Value::Null).await
            }
            AccountRequest::TemplateExists { name } => {
                match self.read(&format!("/templates/aliases/{}", part(name)?), Value::Null).await {
                    // Another team has it.
                    Err(failure) if failure.code() == "provider.forbidden" => Ok(true.into()),
                    Err(failure) if failure.code() == MISSING => Ok(false.into()),
                    found => found.and(Ok(true.into())),
                }
            }
            AccountRequest::ListBuilds { name } => self.all(&path(name, "/builds")?).await,
            AccountRequest::GetBuild { template_id, build_id, offset } => {
                self.read(
                    &build(template_id, build_id, "/status")?,
                    json!({ "logsOffset": offset }),
                )
                .await
            }
            AccountRequest::GetBuildLog { template_id, build_id } => {
                self.read(&build(template_id, build_id, "/logs")?, Value::Null).await
            }
            AccountRequest::PublishTemplate { name, is_public } => {
                self.write(
                    Method::PATCH,
                    &format!("/v2{}", path(name, "")?),
                    json!({ "public": is_public }),
                )
                .await
            }
            // That route is the tags' own.
            AccountRequest::DeleteTemplate { name } if name != "tags" => {
                self.write(Method::DELETE, &path(name, "")?, Value::Null).await
            }
            _ => Err(request.unsupported()),
        }
    }

    async fn tags(&self, request: &AccountRequest) -> Result<Value> {
        let path =
            |name, rest: &str| Ok::<_, Failure>(format!("/templates/{}/tags{rest}", part(name)?));
        match request {
            AccountRequest::AssignTags { target, tags } => {
                self.write(
                    Method::POST,
                    "/templates/tags",
                    json!({ "target": target, "tags": tags }),
                )
                .await
            }
            AccountRequest::RemoveTags { name, tags } => {
                self.write(Method::DELETE, "/templates/tags", json!({ "name": name, "tags": tags }))
                    .await
            }
            AccountRequest::ListTags { name } => self.read(&path(name, "")?, Value::Null).await,
            AccountRequest::CountTags { name } => {
                self.read(&path(name, "/count")?, Value::Null).await
            }
            AccountRequest::TagExists { name, tag } => {
                let answer = self.read(&path(name, "/exists")?, json!({ "tag": tag })).await?;
                answer
                    .get("exists")
                    .cloned()
                    .ok_or_else(|| malformed("a response in an unexpected format"))
            }
            AccountRequest::ListTagGroups { name, cursor } => {
                self.read(&path(name, "/groups")?, json!({ "tagsCursor": cursor })).await
            }
            AccountRequest::ListTagAssignments { name, tag, cursor } => {
                self.read(
                    &path(name, &format!("/{}/assignments", part(tag)?))?,
                    json!({ "cursor": cursor }),
                )
                .await
            }
            _ => Err(request.unsupported()),
        }
    }

    async fn all(&self, path: &str) -> Result<Value> {
        collect(self.items::<Value>(path, Vec::new()), "account.too-many").await.map(Value::Array)
    }

    /// In `query`, null is left out and a list is repeated.
    async fn read(&self, path: &str, query: Value) -> Result<Value> {
        let mut request = self.request(Method::GET, path);
        for (name, value) in query.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null())
        {
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                request = request.query(&[(name, item)]);
            }
        }
        self.send(request).await?.value()
    }

    async fn write(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let request = self.request(method, path);
        self.send_once(if body.is_null() { request } else { request.json(&body) }).await?.value()
    }
}

/// A randomized secret's placeholder is as good as its value.
fn without_placeholders(value: Value) -> Value {
    match value {
        Value::Array(all) => all.into_iter().map(without_placeholders).collect(),
        Value::Object(members) => {
            members.into_iter().filter(|(name, _)| name != "placeholder").collect()
        }
        other => other,
    }
}
