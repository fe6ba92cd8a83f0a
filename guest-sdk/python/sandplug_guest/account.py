"""The whole account at the provider, whoever made what is in it. Needs `account`.

Each function needs its area in `account.read` or `account.write`, and returns the vendor's own
JSON. A `secret` is the name of one of the host's, which needs that secret's `platform`.
"""
# ruff: noqa: ANN401

import json
from collections.abc import Iterable
from typing import Any

from wit_world.imports import account

from ._host import binary, host_call, optional, text, texts, unsigned


@host_call
def list_secrets() -> Any:
    """The platform's secrets, without their values."""
    return json.loads(account.list_secrets())


@host_call
def get_secret(name: str) -> Any:
    """One platform secret, without its value."""
    return json.loads(account.get_secret(text(name)))


@host_call
def set_secret(name: str, secret: str, hosts: Iterable[str] = ()) -> Any:
    """Creates or replaces a platform secret. Daytona needs the hosts that it is for; E2B
    takes none.
    """
    return json.loads(account.set_secret(text(name), text(secret), texts(hosts)))


@host_call
def delete_secret(name: str) -> Any:
    """Deletes a platform secret."""
    return json.loads(account.delete_secret(text(name)))


@host_call
def list_events(
    sandbox_id: str | None = None, types: Iterable[str] = (), offset: int = 0, limit: int = 100
) -> Any:
    """Up to 100 lifecycle events, newest first: of one sandbox or all, and of these types
    or all.
    """
    return json.loads(
        account.list_events(
            optional(text, sandbox_id), texts(types), unsigned(offset), unsigned(limit)
        )
    )


@host_call
def list_webhooks() -> Any:
    """All webhooks."""
    return json.loads(account.list_webhooks())


@host_call
def get_webhook(id: str) -> Any:
    """One webhook."""
    return json.loads(account.get_webhook(text(id)))


@host_call
def create_webhook(name: str, url: str, events: Iterable[str], secret: str) -> Any:
    """Has these types of event sent to a URL, and signed."""
    return json.loads(account.create_webhook(text(name), text(url), texts(events), text(secret)))


@host_call
def update_webhook(
    id: str,
    name: str | None = None,
    url: str | None = None,
    events: Iterable[str] = (),
    secret: str | None = None,
) -> Any:
    """Changes what is given of a webhook."""
    return json.loads(
        account.update_webhook(
            text(id),
            optional(text, name),
            optional(text, url),
            texts(events),
            optional(text, secret),
        )
    )


@host_call
def enable_webhook(id: str, enabled: bool) -> Any:
    """Turns a webhook on or off."""
    return json.loads(account.enable_webhook(text(id), bool(enabled)))


@host_call
def delete_webhook(id: str) -> Any:
    """Deletes a webhook."""
    return json.loads(account.delete_webhook(text(id)))


@host_call
def list_deliveries(id: str, cursor: str | None = None) -> Any:
    """A page of a webhook's deliveries."""
    return json.loads(account.list_deliveries(text(id), optional(text, cursor)))


@host_call
def get_webhook_statistics(id: str) -> Any:
    """How a webhook's deliveries have gone."""
    return json.loads(account.get_webhook_statistics(text(id)))


@host_call
def verify_webhook(secret: str, body: bytes, signature: str) -> bool:
    """Whether a delivery's exact body has this signature. It makes no request."""
    return account.verify_webhook(text(secret), binary(body), text(signature))


@host_call
def list_team_metrics(team: str, start: int | None = None, end: int | None = None) -> Any:
    """A team's sandboxes and starts over time. Times are Unix seconds."""
    return json.loads(
        account.list_team_metrics(text(team), optional(unsigned, start), optional(unsigned, end))
    )


@host_call
def get_team_peak(team: str, metric: str, start: int | None = None, end: int | None = None) -> Any:
    """The highest `concurrent_sandboxes` or `sandbox_start_rate` in that time."""
    return json.loads(
        account.get_team_peak(
            text(team), text(metric), optional(unsigned, start), optional(unsigned, end)
        )
    )


@host_call
def list_sandbox_metrics(sandbox_ids: Iterable[str]) -> Any:
    """The latest sample of each of these sandboxes."""
    return json.loads(account.list_sandbox_metrics(texts(sandbox_ids)))


@host_call
def list_templates() -> Any:
    """The account's templates."""
    return json.loads(account.list_templates())


@host_call
def list_default_templates() -> Any:
    """The templates that come with the platform."""
    return json.loads(account.list_default_templates())


@host_call
def get_template(name: str) -> Any:
    """One template, with its status."""
    return json.loads(account.get_template(text(name)))


@host_call
def get_template_history(name: str) -> Any:
    """One template, with its latest builds."""
    return json.loads(account.get_template_history(text(name)))


@host_call
def template_exists(name: str) -> bool:
    """Whether the name is taken."""
    return account.template_exists(text(name))


@host_call
def list_builds(name: str) -> Any:
    """A template's builds."""
    return json.loads(account.list_builds(text(name)))


@host_call
def get_build(template_id: str, build_id: str, offset: int = 0) -> Any:
    """A build's status, and its log after this many entries."""
    return json.loads(account.get_build(text(template_id), text(build_id), unsigned(offset)))


@host_call
def get_build_log(template_id: str, build_id: str) -> Any:
    """A build's log, from its start."""
    return json.loads(account.get_build_log(text(template_id), text(build_id)))


@host_call
def publish_template(name: str, is_public: bool) -> Any:
    """Lets everyone use a template, or no longer."""
    return json.loads(account.publish_template(text(name), bool(is_public)))


@host_call
def name_template(id: str, name: str) -> Any:
    """Gives an anonymous image a permanent name."""
    return json.loads(account.name_template(text(id), text(name)))


@host_call
def delete_template(name: str) -> Any:
    """Deletes any template, whoever built it."""
    return json.loads(account.delete_template(text(name)))


@host_call
def assign_tags(target: str, tags: Iterable[str]) -> Any:
    """Points tags at the build that `NAME:TAG` means."""
    return json.loads(account.assign_tags(text(target), texts(tags)))


@host_call
def remove_tags(name: str, tags: Iterable[str]) -> Any:
    """Removes a template's tags."""
    return json.loads(account.remove_tags(text(name), texts(tags)))


@host_call
def list_tags(name: str) -> Any:
    """A template's tags."""
    return json.loads(account.list_tags(text(name)))


@host_call
def count_tags(name: str) -> Any:
    """How many tags a template has."""
    return json.loads(account.count_tags(text(name)))


@host_call
def tag_exists(name: str, tag: str) -> bool:
    """Whether a template has a tag."""
    return account.tag_exists(text(name), text(tag))


@host_call
def list_tag_groups(name: str, cursor: str | None = None) -> Any:
    """A page of a template's tags, each with its latest builds."""
    return json.loads(account.list_tag_groups(text(name), optional(text, cursor)))


@host_call
def list_tag_assignments(name: str, tag: str, cursor: str | None = None) -> Any:
    """A page of the builds that a tag has meant."""
    return json.loads(account.list_tag_assignments(text(name), text(tag), optional(text, cursor)))
