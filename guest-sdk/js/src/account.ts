import * as wit from "sandplug:host/account@0.1.1";

import { host } from "./failure.ts";
import { array, whole } from "./options.ts";

const ask = (call: () => string): unknown => JSON.parse(host(call));

/**
 * The whole account at the provider, whoever made what is in it. Needs `account`.
 *
 * Each function needs its area in `account.read` or `account.write`, and returns the vendor's own
 * JSON. A `secret` is the name of one of the host's, which needs that secret's `platform`.
 */
export const account = {
  /** The platform's secrets, without their values. */
  listSecrets(): unknown {
    return ask(() => wit.listSecrets());
  },

  /** One platform secret, without its value. */
  getSecret(name: string): unknown {
    return ask(() => wit.getSecret(name));
  },

  /**
   * Creates or replaces a platform secret. Daytona needs the hosts that it is for; E2B takes none.
   */
  setSecret(name: string, secret: string, hosts: readonly string[] = []): unknown {
    return ask(() => wit.setSecret(name, secret, array("hosts", hosts)));
  },

  /** Deletes a platform secret. */
  deleteSecret(name: string): unknown {
    return ask(() => wit.deleteSecret(name));
  },

  /** Up to 100 lifecycle events, newest first: of one sandbox or all, and of these types or all. */
  listEvents(sandboxId?: string, types: readonly string[] = [], offset = 0, limit = 100): unknown {
    return ask(() =>
      wit.listEvents(
        sandboxId,
        array("types", types),
        whole("offset", offset),
        whole("limit", limit),
      ),
    );
  },

  /** All webhooks. */
  listWebhooks(): unknown {
    return ask(() => wit.listWebhooks());
  },

  /** One webhook. */
  getWebhook(id: string): unknown {
    return ask(() => wit.getWebhook(id));
  },

  /** Has these types of event sent to a URL, and signed. */
  createWebhook(name: string, url: string, events: readonly string[], secret: string): unknown {
    return ask(() => wit.createWebhook(name, url, array("events", events), secret));
  },

  /** Changes what is given of a webhook. */
  updateWebhook(
    id: string,
    name?: string,
    url?: string,
    events: readonly string[] = [],
    secret?: string,
  ): unknown {
    return ask(() => wit.updateWebhook(id, name, url, array("events", events), secret));
  },

  /** Turns a webhook on or off. */
  enableWebhook(id: string, enabled: boolean): unknown {
    return ask(() => wit.enableWebhook(id, enabled));
  },

  /** Deletes a webhook. */
  deleteWebhook(id: string): unknown {
    return ask(() => wit.deleteWebhook(id));
  },

  /** A page of a webhook's deliveries. */
  listDeliveries(id: string, cursor?: string): unknown {
    return ask(() => wit.listDeliveries(id, cursor));
  },

  /** How a webhook's deliveries have gone. */
  getWebhookStatistics(id: string): unknown {
    return ask(() => wit.getWebhookStatistics(id));
  },

  /** Whether a delivery's exact body has this signature. It makes no request. */
  verifyWebhook(secret: string, body: Uint8Array, signature: string): boolean {
    return host(() => wit.verifyWebhook(secret, body, signature));
  },

  /** A team's sandboxes and starts over time. Times are Unix seconds. */
  listTeamMetrics(team: string, start?: number, end?: number): unknown {
    return ask(() =>
      wit.listTeamMetrics(team, start && whole("start", start), end && whole("end", end)),
    );
  },

  /** The highest `concurrent_sandboxes` or `sandbox_start_rate` in that time. */
  getTeamPeak(team: string, metric: string, start?: number, end?: number): unknown {
    return ask(() =>
      wit.getTeamPeak(team, metric, start && whole("start", start), end && whole("end", end)),
    );
  },

  /** The latest sample of each of these sandboxes. */
  listSandboxMetrics(sandboxIds: readonly string[]): unknown {
    return ask(() => wit.listSandboxMetrics(array("sandboxIds", sandboxIds)));
  },

  /** The account's templates. */
  listTemplates(): unknown {
    return ask(() => wit.listTemplates());
  },

  /** The templates that come with the platform. */
  listDefaultTemplates(): unknown {
    return ask(() => wit.listDefaultTemplates());
  },

  /** One template, with its status. */
  getTemplate(name: string): unknown {
    return ask(() => wit.getTemplate(name));
  },

  /** One template, with its latest builds. */
  getTemplateHistory(name: string): unknown {
    return ask(() => wit.getTemplateHistory(name));
  },

  /** Whether the name is taken. */
  templateExists(name: string): boolean {
    return host(() => wit.templateExists(name));
  },

  /** A template's builds. */
  listBuilds(name: string): unknown {
    return ask(() => wit.listBuilds(name));
  },

  /** A build's status, and its log after this many entries. */
  getBuild(templateId: string, buildId: string, offset = 0): unknown {
    return ask(() => wit.getBuild(templateId, buildId, whole("offset", offset)));
  },

  /** A build's log, from its start. */
  getBuildLog(templateId: string, buildId: string): unknown {
    return ask(() => wit.getBuildLog(templateId, buildId));
  },

  /** Lets everyone use a template, or no longer. */
  publishTemplate(name: string, isPublic: boolean): unknown {
    return ask(() => wit.publishTemplate(name, isPublic));
  },

  /** Gives an anonymous image a permanent name. */
  nameTemplate(id: string, name: string): unknown {
    return ask(() => wit.nameTemplate(id, name));
  },

  /** Deletes any template, whoever built it. */
  deleteTemplate(name: string): unknown {
    return ask(() => wit.deleteTemplate(name));
  },

  /** Points tags at the build that `NAME:TAG` means. */
  assignTags(target: string, tags: readonly string[]): unknown {
    return ask(() => wit.assignTags(target, array("tags", tags)));
  },

  /** Removes a template's tags. */
  removeTags(name: string, tags: readonly string[]): unknown {
    return ask(() => wit.removeTags(name, array("tags", tags)));
  },

  /** A template's tags. */
  listTags(name: string): unknown {
    return ask(() => wit.listTags(name));
  },

  /** How many tags a template has. */
  countTags(name: string): unknown {
    return ask(() => wit.countTags(name));
  },

  /** Whether a template has a tag. */
  tagExists(name: string, tag: string): boolean {
    return host(() => wit.tagExists(name, tag));
  },

  /** A page of a template's tags, each with its latest builds. */
  listTagGroups(name: string, cursor?: string): unknown {
    return ask(() => wit.listTagGroups(name, cursor));
  },

  /** A page of the builds that a tag has meant. */
  listTagAssignments(name: string, tag: string, cursor?: string): unknown {
    return ask(() => wit.listTagAssignments(name, tag, cursor));
  },
};
