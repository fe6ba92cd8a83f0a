"""What the provider says about itself and its sandboxes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from wit_world.imports import sandboxes, telemetry

from ._host import host_call, moment, pairs, text, unsigned


@dataclass(frozen=True)
class SandboxInfo:
    """What was true of a sandbox when it was asked. A size is `None` where it is not capped.

    Attributes:
        state: From an open set: `running`, `paused`, `stopped`, or the provider's own word.
        end_at: When its timeout comes or, if it rests, when the provider will end it, if ever.
        region: `None` where the provider has no regions.
        spot: Whether the provider may take its capacity back.
        ephemeral: Whether it has no lasting disk.
        os: From an open set: `linux`, `macos`.
    """

    sandbox_id: str
    template: str
    state: str
    metadata: dict[str, str]
    started_at: datetime
    end_at: datetime | None
    cpus: int | None
    memory_mib: int | None
    disk_mib: int | None
    region: str | None
    spot: bool
    ephemeral: bool
    gpus: int
    gpu_type: str | None
    os: str


@dataclass(frozen=True)
class SandboxPage:
    """Some of the sandboxes that a search found, oldest first. The last has no `next_token`."""

    sandboxes: list[SandboxInfo]
    next_token: str | None


@dataclass(frozen=True)
class SandboxMetrics:
    """One sample of what a sandbox uses, in bytes. What is not measured is `None`.

    Attributes:
        cpu_load: How busy its processors are together, from 0 to 1.
    """

    timestamp: datetime
    cpu_load: float | None
    mem_used: int | None
    mem_total: int | None
    disk_used: int | None
    disk_total: int | None


@dataclass(frozen=True)
class LogEntry:
    """One line of the provider's log about a sandbox. The level is the provider's own word."""

    timestamp: datetime
    level: str
    message: str


@host_call
def provider() -> str:
    """Who runs the sandboxes, such as `local`."""
    return sandboxes.provider()


@host_call
def supports(feature: str) -> bool:
    """Whether the provider has a feature, such as `files.watch`."""
    return sandboxes.supports(text(feature))


def info_of(info: sandboxes.SandboxInfo) -> SandboxInfo:
    end = info.expires_at_millis()
    return SandboxInfo(
        sandbox_id=info.id(),
        template=info.template(),
        state=info.state(),
        metadata=dict(info.labels()),
        started_at=moment(info.created_at_millis()),
        end_at=None if end is None else moment(end),
        cpus=info.cpus(),
        memory_mib=info.memory_mib(),
        disk_mib=info.disk_mib(),
        region=info.region(),
        spot=info.spot(),
        ephemeral=info.ephemeral(),
        gpus=info.gpus(),
        gpu_type=info.gpu_type(),
        os=info.os(),
    )


def page_of(
    metadata: Mapping[str, str] | None, state: str | None, limit: int | None, cursor: str | None
) -> SandboxPage:
    query = sandboxes.Query()
    for name, value in pairs(metadata):
        query.set_label(name, value)
    if state is not None:
        query.set_state(text(state))
    if limit is not None:
        query.set_limit(unsigned(limit))
    if cursor is not None:
        query.set_cursor(text(cursor))
    page = sandboxes.search(query)
    return SandboxPage([info_of(info) for info in page.sandboxes], page.next)


def metrics_of(sample: telemetry.Metrics) -> SandboxMetrics:
    return SandboxMetrics(
        timestamp=moment(sample.taken_at_millis()),
        cpu_load=sample.cpu_load(),
        mem_used=sample.memory_used_bytes(),
        mem_total=sample.memory_total_bytes(),
        disk_used=sample.disk_used_bytes(),
        disk_total=sample.disk_total_bytes(),
    )
