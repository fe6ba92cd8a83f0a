package sandplug

import (
	"encoding/json"

	account "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_account"
)

// WholeAccount is the account at the provider, whoever made what is in it. Needs [Account].
//
// Each method needs its area in the policy's account.read or account.write, and returns the
// vendor's own JSON. A secret is the name of one of the host's. An optional zero is left out.
type WholeAccount struct{}

// ListSecrets returns the platform's secrets, without their values.
func (WholeAccount) ListSecrets() (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListSecrets() })
}

// GetSecret returns one platform secret, without its value.
func (WholeAccount) GetSecret(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.GetSecret(name) })
}

// SetSecret creates or replaces a platform secret. Daytona needs the hosts that it is for; E2B
// takes none.
func (WholeAccount) SetSecret(name string, secret string, hosts []string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.SetSecret(name, secret, hosts) })
}

// DeleteSecret deletes a platform secret.
func (WholeAccount) DeleteSecret(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.DeleteSecret(name) })
}

// ListEvents returns up to 100 lifecycle events, newest first: of one sandbox or all, and of these
// types or all.
func (WholeAccount) ListEvents(sandboxID string, types []string, offset int, limit int) (json.RawMessage, error) {
	return askJSON(func() result[string] {
		return account.ListEvents(unlessZero(sandboxID), types, clamp(offset), clamp(limit))
	})
}

// ListWebhooks returns all webhooks.
func (WholeAccount) ListWebhooks() (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListWebhooks() })
}

// GetWebhook returns one webhook.
func (WholeAccount) GetWebhook(id string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.GetWebhook(id) })
}

// CreateWebhook has these types of event sent to a URL, and signed.
func (WholeAccount) CreateWebhook(name string, url string, events []string, secret string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.CreateWebhook(name, url, events, secret) })
}

// UpdateWebhook changes what is given of a webhook.
func (WholeAccount) UpdateWebhook(id string, name string, url string, events []string, secret string) (json.RawMessage, error) {
	return askJSON(func() result[string] {
		return account.UpdateWebhook(id, unlessZero(name), unlessZero(url), events, unlessZero(secret))
	})
}

// EnableWebhook turns a webhook on or off.
func (WholeAccount) EnableWebhook(id string, enabled bool) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.EnableWebhook(id, enabled) })
}

// DeleteWebhook deletes a webhook.
func (WholeAccount) DeleteWebhook(id string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.DeleteWebhook(id) })
}

// ListDeliveries returns a page of a webhook's deliveries.
func (WholeAccount) ListDeliveries(id string, cursor string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListDeliveries(id, unlessZero(cursor)) })
}

// GetWebhookStatistics returns how a webhook's deliveries have gone.
func (WholeAccount) GetWebhookStatistics(id string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.GetWebhookStatistics(id) })
}

// VerifyWebhook reports whether a delivery's exact body has this signature. It makes no request.
func (WholeAccount) VerifyWebhook(secret string, body []byte, signature string) (bool, error) {
	return ask(func() result[bool] { return account.VerifyWebhook(secret, body, signature) })
}

// ListTeamMetrics returns a team's sandboxes and starts over time. Times are Unix seconds.
func (WholeAccount) ListTeamMetrics(team string, start int, end int) (json.RawMessage, error) {
	return askJSON(func() result[string] {
		return account.ListTeamMetrics(team, unlessZero(clamp(start)), unlessZero(clamp(end)))
	})
}

// GetTeamPeak returns the highest concurrent_sandboxes or sandbox_start_rate in that time.
func (WholeAccount) GetTeamPeak(team string, metric string, start int, end int) (json.RawMessage, error) {
	return askJSON(func() result[string] {
		return account.GetTeamPeak(team, metric, unlessZero(clamp(start)), unlessZero(clamp(end)))
	})
}

// ListSandboxMetrics returns the latest sample of each of these sandboxes.
func (WholeAccount) ListSandboxMetrics(sandboxIDs []string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListSandboxMetrics(sandboxIDs) })
}

// ListTemplates returns the account's templates.
func (WholeAccount) ListTemplates() (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListTemplates() })
}

// ListDefaultTemplates returns the templates that come with the platform.
func (WholeAccount) ListDefaultTemplates() (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListDefaultTemplates() })
}

// GetTemplate returns one template, with its status.
func (WholeAccount) GetTemplate(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.GetTemplate(name) })
}

// GetTemplateHistory returns one template, with its latest builds.
func (WholeAccount) GetTemplateHistory(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.GetTemplateHistory(name) })
}

// TemplateExists reports whether the name is taken.
func (WholeAccount) TemplateExists(name string) (bool, error) {
	return ask(func() result[bool] { return account.TemplateExists(name) })
}

// ListBuilds returns a template's builds.
func (WholeAccount) ListBuilds(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListBuilds(name) })
}

// GetBuild returns a build's status, and its log after this many entries.
func (WholeAccount) GetBuild(templateID string, buildID string, offset int) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.GetBuild(templateID, buildID, clamp(offset)) })
}

// GetBuildLog returns a build's log, from its start.
func (WholeAccount) GetBuildLog(templateID string, buildID string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.GetBuildLog(templateID, buildID) })
}

// PublishTemplate lets everyone use a template, or no longer.
func (WholeAccount) PublishTemplate(name string, isPublic bool) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.PublishTemplate(name, isPublic) })
}

// NameTemplate gives an anonymous image a permanent name.
func (WholeAccount) NameTemplate(id string, name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.NameTemplate(id, name) })
}

// DeleteTemplate deletes any template, whoever built it.
func (WholeAccount) DeleteTemplate(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.DeleteTemplate(name) })
}

// AssignTags points tags at the build that NAME:TAG means.
func (WholeAccount) AssignTags(target string, tags []string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.AssignTags(target, tags) })
}

// RemoveTags removes a template's tags.
func (WholeAccount) RemoveTags(name string, tags []string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.RemoveTags(name, tags) })
}

// ListTags returns a template's tags.
func (WholeAccount) ListTags(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListTags(name) })
}

// CountTags returns how many tags a template has.
func (WholeAccount) CountTags(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.CountTags(name) })
}

// TagExists reports whether a template has a tag.
func (WholeAccount) TagExists(name string, tag string) (bool, error) {
	return ask(func() result[bool] { return account.TagExists(name, tag) })
}

// ListTagGroups returns a page of a template's tags, each with its latest builds.
func (WholeAccount) ListTagGroups(name string, cursor string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListTagGroups(name, unlessZero(cursor)) })
}

// ListTagAssignments returns a page of the builds that a tag has meant.
func (WholeAccount) ListTagAssignments(name string, tag string, cursor string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return account.ListTagAssignments(name, tag, unlessZero(cursor)) })
}
