//! The whole account at the provider, whoever made what is in it.
//!
//! Each function needs its area in `account.read` or `account.write`, and returns the vendor's own
//! JSON. A `secret` is the name of one of the host's, which needs that secret's `platform`.

use serde_json::Value;

use crate::{
    Failure,
    host::account,
    services::{owned, parsed},
};

/// The platform's secrets, without their values.
pub fn list_secrets() -> Result<Value, Failure> {
    parsed(&account::list_secrets()?)
}

/// One platform secret, without its value.
pub fn get_secret(name: &str) -> Result<Value, Failure> {
    parsed(&account::get_secret(name)?)
}

/// Creates or replaces a platform secret. Daytona needs the hosts that it is for; E2B takes none.
pub fn set_secret(name: &str, secret: &str, hosts: &[&str]) -> Result<Value, Failure> {
    parsed(&account::set_secret(name, secret, &owned(hosts))?)
}

/// Deletes a platform secret.
pub fn delete_secret(name: &str) -> Result<Value, Failure> {
    parsed(&account::delete_secret(name)?)
}

/// Up to 100 lifecycle events, newest first: of one sandbox or all, and of these types or all.
pub fn list_events(
    sandbox_id: Option<&str>,
    types: &[&str],
    offset: u32,
    limit: u32,
) -> Result<Value, Failure> {
    parsed(&account::list_events(sandbox_id, &owned(types), offset, limit)?)
}

/// All webhooks.
pub fn list_webhooks() -> Result<Value, Failure> {
    parsed(&account::list_webhooks()?)
}

/// One webhook.
pub fn get_webhook(id: &str) -> Result<Value, Failure> {
    parsed(&account::get_webhook(id)?)
}

/// Has these types of event sent to a URL, and signed.
pub fn create_webhook(
    name: &str,
    url: &str,
    events: &[&str],
    secret: &str,
) -> Result<Value, Failure> {
    parsed(&account::create_webhook(name, url, &owned(events), secret)?)
}

/// Changes what is given of a webhook.
pub fn update_webhook(
    id: &str,
    name: Option<&str>,
    url: Option<&str>,
    events: &[&str],
    secret: Option<&str>,
) -> Result<Value, Failure> {
    parsed(&account::update_webhook(id, name, url, &owned(events), secret)?)
}

/// Turns a webhook on or off.
pub fn enable_webhook(id: &str, enabled: bool) -> Result<Value, Failure> {
    parsed(&account::enable_webhook(id, enabled)?)
}

/// Deletes a webhook.
pub fn delete_webhook(id: &str) -> Result<Value, Failure> {
    parsed(&account::delete_webhook(id)?)
}

/// A page of a webhook's deliveries.
pub fn list_deliveries(id: &str, cursor: Option<&str>) -> Result<Value, Failure> {
    parsed(&account::list_deliveries(id, cursor)?)
}

/// How a webhook's deliveries have gone.
pub fn get_webhook_statistics(id: &str) -> Result<Value, Failure> {
    parsed(&account::get_webhook_statistics(id)?)
}

/// Whether a delivery's exact body has this signature. It makes no request.
pub fn verify_webhook(secret: &str, body: &[u8], signature: &str) -> Result<bool, Failure> {
    Ok(account::verify_webhook(secret, body, signature)?)
}

/// A team's sandboxes and starts over time. Times are Unix seconds.
pub fn list_team_metrics(
    team: &str,
    start: Option<u32>,
    end: Option<u32>,
) -> Result<Value, Failure> {
    parsed(&account::list_team_metrics(team, start, end)?)
}

/// The highest `concurrent_sandboxes` or `sandbox_start_rate` in that time.
pub fn get_team_peak(
    team: &str,
    metric: &str,
    start: Option<u32>,
    end: Option<u32>,
) -> Result<Value, Failure> {
    parsed(&account::get_team_peak(team, metric, start, end)?)
}

/// The latest sample of each of these sandboxes.
pub fn list_sandbox_metrics(sandbox_ids: &[&str]) -> Result<Value, Failure> {
    parsed(&account::list_sandbox_metrics(&owned(sandbox_ids))?)
}

/// The account's templates.
pub fn list_templates() -> Result<Value, Failure> {
    parsed(&account::list_templates()?)
}

/// The templates that come with the platform.
pub fn list_default_templates() -> Result<Value, Failure> {
    parsed(&account::list_default_templates()?)
}

/// One template, with its status.
pub fn get_template(name: &str) -> Result<Value, Failure> {
    parsed(&account::get_template(name)?)
}

/// One template, with its latest builds.
pub fn get_template_history(name: &str) -> Result<Value, Failure> {
    parsed(&account::get_template_history(name)?)
}

/// Whether the name is taken.
pub fn template_exists(name: &str) -> Result<bool, Failure> {
    Ok(account::template_exists(name)?)
}

/// A template's builds.
pub fn list_builds(name: &str) -> Result<Value, Failure> {
    parsed(&account::list_builds(name)?)
}

/// A build's status, and its log after this many entries.
pub fn get_build(template_id: &str, build_id: &str, offset: u32) -> Result<Value, Failure> {
    parsed(&account::get_build(template_id, build_id, offset)?)
}

/// A build's log, from its start.
pub fn get_build_log(template_id: &str, build_id: &str) -> Result<Value, Failure> {
    parsed(&account::get_build_log(template_id, build_id)?)
}

/// Lets everyone use a template, or no longer.
pub fn publish_template(name: &str, is_public: bool) -> Result<Value, Failure> {
    parsed(&account::publish_template(name, is_public)?)
}

/// Gives an anonymous image a permanent name.
pub fn name_template(id: &str, name: &str) -> Result<Value, Failure> {
    parsed(&account::name_template(id, name)?)
}

/// Deletes any template, whoever built it.
pub fn delete_template(name: &str) -> Result<Value, Failure> {
    parsed(&account::delete_template(name)?)
}

/// Points tags at the build that `NAME:TAG` means.
pub fn assign_tags(target: &str, tags: &[&str]) -> Result<Value, Failure> {
    parsed(&account::assign_tags(target, &owned(tags))?)
}

/// Removes a template's tags.
pub fn remove_tags(name: &str, tags: &[&str]) -> Result<Value, Failure> {
    parsed(&account::remove_tags(name, &owned(tags))?)
}

/// A template's tags.
pub fn list_tags(name: &str) -> Result<Value, Failure> {
    parsed(&account::list_tags(name)?)
}

/// How many tags a template has.
pub fn count_tags(name: &str) -> Result<Value, Failure> {
    parsed(&account::count_tags(name)?)
}

/// Whether a template has a tag.
pub fn tag_exists(name: &str, tag: &str) -> Result<bool, Failure> {
    Ok(account::tag_exists(name, tag)?)
}

/// A page of a template's tags, each with its latest builds.
pub fn list_tag_groups(name: &str, cursor: Option<&str>) -> Result<Value, Failure> {
    parsed(&account::list_tag_groups(name, cursor)?)
}

/// A page of the builds that a tag has meant.
pub fn list_tag_assignments(name: &str, tag: &str, cursor: Option<&str>) -> Result<Value, Failure> {
    parsed(&account::list_tag_assignments(name, tag, cursor)?)
}
