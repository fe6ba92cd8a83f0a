"""The keyword options of a sandbox."""

from collections.abc import Mapping
from typing import Literal, TypedDict

from wit_world.imports import sandboxes

from ._host import known, optional, pairs, seconds, text, unsigned
from ._network import NetworkRules, rules_of
from ._values import encode
from ._volumes import Volume

Expiry = Literal["kill", "pause", "stop"]

_EXPIRIES = {
    "kill": sandboxes.Expiry.DESTROY,
    "pause": sandboxes.Expiry.PAUSE,
    "stop": sandboxes.Expiry.STOP,
}


class Timers(TypedDict, total=False):
    """What happens to a sandbox that nobody attends to. `None` changes nothing.

    Attributes:
        on_timeout: What happens at its timeout. At first: `kill`.
        retention: Seconds that it is kept each time that it is paused or stopped.
            At first: until `sandboxes.max-lifetime`.
        idle_timeout: Seconds without use until `on_idle`. 0 turns that off, as it is at first.
        on_idle: Goes with `idle_timeout`. Default: `pause`.
        auto_resume: Whether a request resumes it when it is paused.
            Needs `sandboxes.wake-on-request`. At first: no.
    """

    on_timeout: Expiry | None
    retention: float | None
    idle_timeout: float | None
    on_idle: Expiry | None
    auto_resume: bool | None


class SandboxOptions(Timers, total=False):
    """The keyword options of a new sandbox, with those of `Timers`. `None` is the default.

    Attributes:
        snapshot: The name of a snapshot to start from, instead of a template.
        timeout: Seconds until `on_timeout`. Default: `sandboxes.lifetime`.
        metadata: Labels. Names that start with `sandplug` are reserved.
        envs: Environment variables for every command.
        secret_envs: For each variable, the name of a secret. Needs that secret's `env`.
        header_rules: For each host, headers that the provider adds. Needs `platform.header-rules`.
        identities: For each name in header rules, a token's audience. Needs `platform.audiences`.
        platform_secrets: For each variable, one of `platform.secrets`.
        proxy: One of `platform.proxies`, for its connections.
        proxy_login: The name of a secret that is the proxy's `USER:PASSWORD`.
        vendor_options: More for the vendor's create request. Needs `platform.vendor-options`.
        network: What it may reach. Default: all that the policy allows.
        public_ports: Whether its ports' URLs work without their headers. Needs `ports.public`.
        volume_mounts: For each path, the volume to mount there, or its name.
        cpus: Needs `sandboxes.max-cpus`.
        memory_mib: Needs `sandboxes.max-memory`.
        disk_mib: Needs `sandboxes.max-disk`.
        region: In the provider's word. Needs `sandboxes.regions`.
            Default: the first of those, else the provider's choice.
        spot: Whether it is on cheaper capacity, which the provider may take back.
        ephemeral: Whether it has no lasting disk, and so can neither rest nor be forked.
        disposable: Promises that it will never be kept, which makes a local one quicker.
        gpus: How many. Needs `sandboxes.max-gpus`.
        gpu_type: Goes with `gpus`, in the provider's word. Default: its choice.
        os: Default: `linux`. `macos` needs `sandboxes.macos`.
    """

    snapshot: str | None
    timeout: float | None
    metadata: Mapping[str, str] | None
    envs: Mapping[str, str] | None
    secret_envs: Mapping[str, str] | None
    header_rules: Mapping[str, Mapping[str, str]] | None
    identities: Mapping[str, str] | None
    platform_secrets: Mapping[str, str] | None
    proxy: str | None
    proxy_login: str | None
    vendor_options: Mapping[str, object] | None
    network: NetworkRules | None
    public_ports: bool | None
    volume_mounts: Mapping[str, Volume | str] | None
    cpus: int | None
    memory_mib: int | None
    disk_mib: int | None
    region: str | None
    spot: bool | None
    ephemeral: bool | None
    disposable: bool | None
    gpus: int | None
    gpu_type: str | None
    os: Literal["linux", "macos"] | None


def settings_of(template: str | None, options: SandboxOptions) -> sandboxes.SandboxOptions:
    known(options, SandboxOptions.__optional_keys__)
    settings = sandboxes.SandboxOptions()
    if template is not None:
        settings.set_template(text(template))
    if (snapshot := options.get("snapshot")) is not None:
        settings.set_snapshot(text(snapshot))
    if (timeout := options.get("timeout")) is not None:
        settings.set_lifetime_seconds(seconds(timeout))
    settings.set_timers(timers_of(options))
    for name, value in pairs(options.get("metadata")):
        settings.set_label(name, value)
    for name, value in pairs(options.get("envs")):
        settings.set_env(name, value)
    for name, secret in pairs(options.get("secret_envs")):
        settings.set_secret_env(name, secret)
    if (network := options.get("network")) is not None:
        settings.set_network(rules_of(**network))
    if (public := options.get("public_ports")) is not None:
        settings.set_public_ports(bool(public))
    for path, volume in (options.get("volume_mounts") or {}).items():
        settings.mount_volume(
            text(volume.name if isinstance(volume, Volume) else volume), text(path)
        )
    if (cpus := options.get("cpus")) is not None:
        settings.set_cpus(unsigned(cpus))
    if (memory := options.get("memory_mib")) is not None:
        settings.set_memory_mib(unsigned(memory))
    if (disk := options.get("disk_mib")) is not None:
        settings.set_disk_mib(unsigned(disk))
    _place(settings, options)
    _add_extras(settings, options)
    return settings


def _add_extras(settings: sandboxes.SandboxOptions, options: SandboxOptions) -> None:
    for host, headers in (options.get("header_rules") or {}).items():
        for name, value in pairs(headers):
            settings.add_header_rule(text(host), name, value)
    for name, audience in pairs(options.get("identities")):
        settings.add_identity(name, audience)
    for name, secret in pairs(options.get("platform_secrets")):
        settings.attach_secret(name, secret)
    proxy, login = options.get("proxy"), options.get("proxy_login")
    if proxy is not None or login is not None:
        settings.set_proxy(text(proxy or ""), optional(text, login))
    for name, option in (options.get("vendor_options") or {}).items():
        settings.set_vendor_option(text(name), encode(option))


def _place(settings: sandboxes.SandboxOptions, options: SandboxOptions) -> None:
    if (region := options.get("region")) is not None:
        settings.set_region(text(region))
    if options.get("spot"):
        settings.set_spot(True)
    if options.get("ephemeral"):
        settings.set_ephemeral(True)
    if options.get("disposable"):
        settings.set_disposable(True)
    gpus, gpu_type = options.get("gpus"), options.get("gpu_type")
    if gpus is not None or gpu_type is not None:
        settings.set_gpus(unsigned(gpus or 0), None if gpu_type is None else text(gpu_type))
    if (os := options.get("os")) is not None:
        settings.set_os(text(os))


def timers_of(options: Timers) -> sandboxes.Timers:
    timers = sandboxes.Timers()
    if (on_timeout := options.get("on_timeout")) is not None:
        timers.set_on_timeout(_expiry(on_timeout))
    if (retention := options.get("retention")) is not None:
        timers.set_retention_seconds(seconds(retention))
    on_idle = options.get("on_idle")
    if (idle := options.get("idle_timeout")) is not None:
        timers.set_idle(seconds(idle), _expiry("pause" if on_idle is None else on_idle))
    elif on_idle is not None:
        raise TypeError("`on_idle` needs an `idle_timeout`")
    if (wake := options.get("auto_resume")) is not None:
        timers.set_wake_on_request(bool(wake))
    return timers


def _expiry(action: Expiry) -> sandboxes.Expiry:
    if action not in _EXPIRIES:
        raise ValueError(f"the action must be kill, pause or stop, not {action!r}")
    return _EXPIRIES[action]
