//! A project's secrets, and its catalogue of images.

use reqwest::Method;
use sandplug_remote::{collect, http::Replay, segment};
use sandplug_sandbox::{AccountRequest, Failure, FailureKind, Result};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{api::Api, http::without_nulls};

/// The path of one of a collection.
pub(crate) fn member(collection: &str, name: &str) -> Result<String> {
    // That is a route of its own.
    let part = segment(name).filter(|name| name != "search");
    let missing = || {
        Failure::new(
            FailureKind::NotFound,
            "provider.not-found",
            "the account has nothing with that name or id",
        )
    };
    Ok(format!("{collection}/{}", part.ok_or_else(missing)?))
}

impl Api {
    pub(crate) async fn account(&self, request: &AccountRequest) -> Result<Value> {
        let secret =
            |method, name| member("/secrets", name).map(|path| self.request(method, &path));
        let image = |method, name| member("/images", name).map(|path| self.request(method, &path));
        let sent = match request {
            AccountRequest::ListSecrets => return self.all("/secrets", Vec::new()).await,
            AccountRequest::GetSecret { name } => secret(Method::GET, name)?,
            AccountRequest::DeleteSecret { name } => secret(Method::DELETE, name)?,
            AccountRequest::SetSecret { hosts, .. } if hosts.is_empty() => {
                let message = "Daytona needs the hosts that a secret may be sent to; list them, \
                    or use `*` for any host";
                return Err(Failure::invalid("secret.hosts", message));
            }
            AccountRequest::SetSecret { name, secret: value, hosts } => {
                // A PUT replaces the whole secret.
                let old: Value = match self.call(secret(Method::GET, name)?).await {
                    Err(error) if error.is_missing() => Value::Null,
                    old => old?,
                };
                secret(Method::PUT, name)?.json(&without_nulls(json!({
                    "value": value.expose_secret(),
                    "allowed_domains": hosts,
                    "description": old.get("description"),
                })))
            }
            AccountRequest::ListTemplates => {
                return self.all("/images", vec![("platform", "false".into())]).await;
            }
            AccountRequest::ListDefaultTemplates => {
                return self.all("/images", vec![("platform", "true".into())]).await;
            }
            AccountRequest::ListBuilds { name } => {
                return self.all(&(member("/images", name)? + "/builds"), Vec::new()).await;
            }
            AccountRequest::GetTemplate { name } | AccountRequest::GetTemplateHistory { name } => {
                image(Method::GET, name)?
            }
            AccountRequest::TemplateExists { name } => {
                return match self.call::<Value>(image(Method::GET, name)?).await {
                    Err(error) if error.is_missing() => Ok(false.into()),
                    found => Ok(found.and(Ok(true))?.into()),
                };
            }
            AccountRequest::NameTemplate { id, name } => {
                image(Method::PATCH, id)?.json(&json!({ "name": name }))
            }
            AccountRequest::DeleteTemplate { name } => image(Method::DELETE, name)?,
            _ => return Err(request.unsupported()),
        };
        Ok(self
            .exchange(sent, if request.writes() { Replay::Unsafe } else { Replay::Safe })
            .await?)
    }

    pub(crate) async fn all(
        &self,
        path: &str,
        query: Vec<(&'static str, String)>,
    ) -> Result<Value> {
        collect(self.listed::<Value>(path, query), "account.too-many").await.map(Value::Array)
    }
}
