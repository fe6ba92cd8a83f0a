//! What acts on a whole account, and not on one sandbox.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::{Failure, feature};

/// A request to [`Provider::account`](crate::Provider::account).
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each request's sentence explains its fields")]
pub enum AccountRequest {
    /// The platform's secrets, without their values.
    ListSecrets,
    /// One platform secret, without its value.
    GetSecret { name: String },
    /// Creates or replaces a platform secret. Daytona needs the hosts that it is for; E2B takes none.
    SetSecret {
        name: String,
        #[serde(skip)]
        secret: SecretString,
        hosts: Vec<String>,
    },
    /// Deletes a platform secret.
    DeleteSecret { name: String },
    /// Up to 100 lifecycle events, newest first: of one sandbox or all, and of these types or all.
    ListEvents { sandbox_id: Option<String>, types: Vec<String>, offset: u32, limit: u32 },
    /// All webhooks.
    ListWebhooks,
    /// One webhook.
    GetWebhook { id: String },
    /// Has these types of event sent to a URL, and signed.
    CreateWebhook {
        name: String,
        url: String,
        events: Vec<String>,
        #[serde(skip)]
        secret: SecretString,
    },
    /// Changes what is given of a webhook.
    UpdateWebhook {
        id: String,
        name: Option<String>,
        url: Option<String>,
        events: Vec<String>,
        #[serde(skip)]
        secret: Option<SecretString>,
    },
    /// Turns a webhook on or off.
    EnableWebhook { id: String, enabled: bool },
    /// Deletes a webhook.
    DeleteWebhook { id: String },
    /// A page of a webhook's deliveries.
    ListDeliveries { id: String, cursor: Option<String> },
    /// How a webhook's deliveries have gone.
    GetWebhookStatistics { id: String },
    /// Whether a delivery's exact body has this signature. It makes no request.
    VerifyWebhook {
        #[serde(skip)]
        secret: SecretString,
        #[serde(skip)]
        body: Vec<u8>,
        signature: String,
    },
    /// A team's sandboxes and starts over time. Times are Unix seconds.
    ListTeamMetrics { team: String, start: Option<u32>, end: Option<u32> },
    /// The highest `concurrent_sandboxes` or `sandbox_start_rate` in that time.
    GetTeamPeak { team: String, metric: String, start: Option<u32>, end: Option<u32> },
    /// The latest sample of each of these sandboxes.
    ListSandboxMetrics { sandbox_ids: Vec<String> },
    /// The account's templates.
    ListTemplates,
    /// The templates that come with the platform.
    ListDefaultTemplates,
    /// One template, with its status.
    GetTemplate { name: String },
    /// One template, with its latest builds.
    GetTemplateHistory { name: String },
    /// Whether the name is taken.
    TemplateExists { name: String },
    /// A template's builds.
    ListBuilds { name: String },
    /// A build's status, and its log after this many entries.
    GetBuild { template_id: String, build_id: String, offset: u32 },
    /// A build's log, from its start.
    GetBuildLog { template_id: String, build_id: String },
    /// Lets everyone use a template, or no longer.
    PublishTemplate { name: String, is_public: bool },
    /// Gives an anonymous image a permanent name.
    NameTemplate { id: String, name: String },
    /// Deletes any template, whoever built it.
    DeleteTemplate { name: String },
    /// Points tags at the build that `NAME:TAG` means.
    AssignTags { target: String, tags: Vec<String> },
    /// Removes a template's tags.
    RemoveTags { name: String, tags: Vec<String> },
    /// A template's tags.
    ListTags { name: String },
    /// How many tags a template has.
    CountTags { name: String },
    /// Whether a template has a tag.
    TagExists { name: String, tag: String },
    /// A page of a template's tags, each with its latest builds.
    ListTagGroups { name: String, cursor: Option<String> },
    /// A page of the builds that a tag has meant.
    ListTagAssignments { name: String, tag: String, cursor: Option<String> },
}

/// A part of an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AccountArea {
    /// The platform's secrets.
    Secrets,
    /// Lifecycle events.
    Events,
    /// Webhooks.
    Webhooks,
    /// Metrics of the team, and of any sandbox.
    Metrics,
    /// Templates and their builds.
    Templates,
    /// Templates' tags.
    Tags,
}

impl AccountArea {
    /// What a provider must support for it: `account.` and its name.
    pub fn feature(self) -> &'static str {
        match self {
            Self::Secrets => feature::ACCOUNT_SECRETS,
            Self::Events => feature::ACCOUNT_EVENTS,
            Self::Webhooks => feature::ACCOUNT_WEBHOOKS,
            Self::Metrics => feature::ACCOUNT_METRICS,
            Self::Templates => feature::ACCOUNT_TEMPLATES,
            Self::Tags => feature::ACCOUNT_TAGS,
        }
    }
}

impl AccountRequest {
    /// What it is about.
    pub fn area(&self) -> AccountArea {
        match self {
            Self::ListSecrets
            | Self::GetSecret { .. }
            | Self::SetSecret { .. }
            | Self::DeleteSecret { .. } => AccountArea::Secrets,
            Self::ListEvents { .. } => AccountArea::Events,
            Self::ListWebhooks
            | Self::GetWebhook { .. }
            | Self::CreateWebhook { .. }
            | Self::UpdateWebhook { .. }
            | Self::EnableWebhook { .. }
            | Self::DeleteWebhook { .. }
            | Self::ListDeliveries { .. }
            | Self::GetWebhookStatistics { .. }
            | Self::VerifyWebhook { .. } => AccountArea::Webhooks,
            Self::ListTeamMetrics { .. }
            | Self::GetTeamPeak { .. }
            | Self::ListSandboxMetrics { .. } => AccountArea::Metrics,
            Self::ListTemplates
            | Self::ListDefaultTemplates
            | Self::GetTemplate { .. }
            | Self::GetTemplateHistory { .. }
            | Self::TemplateExists { .. }
            | Self::ListBuilds { .. }
            | Self::GetBuild { .. }
            | Self::GetBuildLog { .. }
            | Self::PublishTemplate { .. }
            | Self::NameTemplate { .. }
            | Self::DeleteTemplate { .. } => AccountArea::Templates,
            Self::AssignTags { .. }
            | Self::RemoveTags { .. }
            | Self::ListTags { .. }
            | Self::CountTags { .. }
            | Self::TagExists { .. }
            | Self::ListTagGroups { .. }
            | Self::ListTagAssignments { .. } => AccountArea::Tags,
        }
    }

    /// Whether it changes anything.
    pub fn writes(&self) -> bool {
        matches!(
            self,
            Self::SetSecret { .. }
                | Self::DeleteSecret { .. }
                | Self::CreateWebhook { .. }
                | Self::UpdateWebhook { .. }
                | Self::EnableWebhook { .. }
                | Self::DeleteWebhook { .. }
                | Self::PublishTemplate { .. }
                | Self::NameTemplate { .. }
                | Self::DeleteTemplate { .. }
                | Self::AssignTags { .. }
                | Self::RemoveTags { .. }
        )
    }

    /// The answer of a provider that cannot do it.
    pub fn unsupported(&self) -> Failure {
        Failure::unsupported(self.area().feature(), "this request needs another provider")
    }

    /// A server's refusal may quote what it was sent.
    pub fn redact(&self, failure: Failure) -> Failure {
        match self {
            Self::SetSecret { secret, .. }
            | Self::CreateWebhook { secret, .. }
            | Self::UpdateWebhook { secret: Some(secret), .. } => {
                failure.without(secret.expose_secret())
            }
            _ => failure,
        }
    }
}
