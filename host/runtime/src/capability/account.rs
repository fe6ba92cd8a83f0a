//! `account`: the whole account at the provider.

use sandplug_sandbox::AccountRequest as Request;

use super::{HostResult, InstanceState, checked_answer, wit::account as wit};

impl InstanceState {
    async fn ask(&mut self, action: &'static str, request: Request) -> HostResult<String> {
        checked_answer(self.gate.platform().account(action, request).await?)
    }

    async fn holds(&mut self, action: &'static str, request: Request) -> HostResult<bool> {
        Ok(self.gate.platform().account(action, request).await? == "true")
    }
}

impl wit::Host for InstanceState {
    async fn list_secrets(&mut self) -> HostResult<String> {
        self.ask("account.list-secrets", Request::ListSecrets).await
    }

    async fn get_secret(&mut self, name: String) -> HostResult<String> {
        self.ask("account.get-secret", Request::GetSecret { name }).await
    }

    async fn set_secret(
        &mut self,
        name: String,
        secret: String,
        hosts: Vec<String>,
    ) -> HostResult<String> {
        let secret = self.gate.secrets().for_platform(&secret).await?;
        self.ask("account.set-secret", Request::SetSecret { name, secret, hosts }).await
    }

    async fn delete_secret(&mut self, name: String) -> HostResult<String> {
        self.ask("account.delete-secret", Request::DeleteSecret { name }).await
    }

    async fn list_events(
        &mut self,
        sandbox_id: Option<String>,
        types: Vec<String>,
        offset: u32,
        limit: u32,
    ) -> HostResult<String> {
        self.ask("account.list-events", Request::ListEvents { sandbox_id, types, offset, limit })
            .await
    }

    async fn list_webhooks(&mut self) -> HostResult<String> {
        self.ask("account.list-webhooks", Request::ListWebhooks).await
    }

    async fn get_webhook(&mut self, id: String) -> HostResult<String> {
        self.ask("account.get-webhook", Request::GetWebhook { id }).await
    }

    async fn create_webhook(
        &mut self,
        name: String,
        url: String,
        events: Vec<String>,
        secret: String,
    ) -> HostResult<String> {
        let secret = self.gate.secrets().for_platform(&secret).await?;
        self.ask("account.create-webhook", Request::CreateWebhook { name, url, events, secret })
            .await
    }

    async fn update_webhook(
        &mut self,
        id: String,
        name: Option<String>,
        url: Option<String>,
        events: Vec<String>,
        secret: Option<String>,
    ) -> HostResult<String> {
        let secret = match secret {
            Some(name) => Some(self.gate.secrets().for_platform(&name).await?),
            None => None,
        };
        self.ask("account.update-webhook", Request::UpdateWebhook { id, name, url, events, secret })
            .await
    }

    async fn enable_webhook(&mut self, id: String, enabled: bool) -> HostResult<String> {
        self.ask("account.enable-webhook", Request::EnableWebhook { id, enabled }).await
    }

    async fn delete_webhook(&mut self, id: String) -> HostResult<String> {
        self.ask("account.delete-webhook", Request::DeleteWebhook { id }).await
    }

    async fn list_deliveries(&mut self, id: String, cursor: Option<String>) -> HostResult<String> {
        self.ask("account.list-deliveries", Request::ListDeliveries { id, cursor }).await
    }

    async fn get_webhook_statistics(&mut self, id: String) -> HostResult<String> {
        self.ask("account.get-webhook-statistics", Request::GetWebhookStatistics { id }).await
    }

    async fn verify_webhook(
        &mut self,
        secret: String,
        body: Vec<u8>,
        signature: String,
    ) -> HostResult<bool> {
        let secret = self.gate.secrets().for_platform(&secret).await?;
        self.holds("account.verify-webhook", Request::VerifyWebhook { secret, body, signature })
            .await
    }

    async fn list_team_metrics(
        &mut self,
        team: String,
        start: Option<u32>,
        end: Option<u32>,
    ) -> HostResult<String> {
        self.ask("account.list-team-metrics", Request::ListTeamMetrics { team, start, end }).await
    }

    async fn get_team_peak(
        &mut self,
        team: String,
        metric: String,
        start: Option<u32>,
        end: Option<u32>,
    ) -> HostResult<String> {
        self.ask("account.get-team-peak", Request::GetTeamPeak { team, metric, start, end }).await
    }

    async fn list_sandbox_metrics(&mut self, sandbox_ids: Vec<String>) -> HostResult<String> {
        self.ask("account.list-sandbox-metrics", Request::ListSandboxMetrics { sandbox_ids }).await
    }

    async fn list_templates(&mut self) -> HostResult<String> {
        self.ask("account.list-templates", Request::ListTemplates).await
    }

    async fn list_default_templates(&mut self) -> HostResult<String> {
        self.ask("account.list-default-templates", Request::ListDefaultTemplates).await
    }

    async fn get_template(&mut self, name: String) -> HostResult<String> {
        self.ask("account.get-template", Request::GetTemplate { name }).await
    }

    async fn get_template_history(&mut self, name: String) -> HostResult<String> {
        self.ask("account.get-template-history", Request::GetTemplateHistory { name }).await
    }

    async fn template_exists(&mut self, name: String) -> HostResult<bool> {
        self.holds("account.template-exists", Request::TemplateExists { name }).await
    }

    async fn list_builds(&mut self, name: String) -> HostResult<String> {
        self.ask("account.list-builds", Request::ListBuilds { name }).await
    }

    async fn get_build(
        &mut self,
        template_id: String,
        build_id: String,
        offset: u32,
    ) -> HostResult<String> {
        self.ask("account.get-build", Request::GetBuild { template_id, build_id, offset }).await
    }

    async fn get_build_log(&mut self, template_id: String, build_id: String) -> HostResult<String> {
        self.ask("account.get-build-log", Request::GetBuildLog { template_id, build_id }).await
    }

    async fn publish_template(&mut self, name: String, is_public: bool) -> HostResult<String> {
        self.ask("account.publish-template", Request::PublishTemplate { name, is_public }).await
    }

    async fn name_template(&mut self, id: String, name: String) -> HostResult<String> {
        self.ask("account.name-template", Request::NameTemplate { id, name }).await
    }

    async fn delete_template(&mut self, name: String) -> HostResult<String> {
        self.ask("account.delete-template", Request::DeleteTemplate { name }).await
    }

    async fn assign_tags(&mut self, target: String, tags: Vec<String>) -> HostResult<String> {
        self.ask("account.assign-tags", Request::AssignTags { target, tags }).await
    }

    async fn remove_tags(&mut self, name: String, tags: Vec<String>) -> HostResult<String> {
        self.ask("account.remove-tags", Request::RemoveTags { name, tags }).await
    }

    async fn list_tags(&mut self, name: String) -> HostResult<String> {
        self.ask("account.list-tags", Request::ListTags { name }).await
    }

    async fn count_tags(&mut self, name: String) -> HostResult<String> {
        self.ask("account.count-tags", Request::CountTags { name }).await
    }

    async fn tag_exists(&mut self, name: String, tag: String) -> HostResult<bool> {
        self.holds("account.tag-exists", Request::TagExists { name, tag }).await
    }

    async fn list_tag_groups(
        &mut self,
        name: String,
        cursor: Option<String>,
    ) -> HostResult<String> {
        self.ask("account.list-tag-groups", Request::ListTagGroups { name, cursor }).await
    }

    async fn list_tag_assignments(
        &mut self,
        name: String,
        tag: String,
        cursor: Option<String>,
    ) -> HostResult<String> {
        self.ask("account.list-tag-assignments", Request::ListTagAssignments { name, tag, cursor })
            .await
    }
}
