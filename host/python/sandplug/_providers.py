"""Who runs the sandboxes. A setting that is left out comes from the vendor's usual variable."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from ._bridge import millis


@dataclass(frozen=True, kw_only=True)
class Local:
    """This machine. Sandboxes see each `read_only` folder at its own path."""

    read_only: Sequence[str | os.PathLike[str]] = ()
    max_processes: int | None = None
    proxy: str | None = field(default=None, repr=False)
    no_proxy: str | None = None

    def _settings(self) -> dict[str, object]:
        # Letter by letter, a path would give "/".
        if isinstance(self.read_only, str):
            raise TypeError("`read_only` must be a list of paths, not a string")
        folders = [os.fspath(folder) for folder in self.read_only]
        return {
            "name": "local",
            "readOnly": folders,
            "maxProcesses": self.max_processes,
            "proxy": self.proxy,
            "noProxy": self.no_proxy,
        }


@dataclass(frozen=True, kw_only=True)
class Docker:
    """A Docker or Podman engine, found as the `docker` command finds it unless `host` names one.

    `image` is what the template `base` stands for. `runtime` is one of the engine's, like `runsc`.
    """

    host: str | None = None
    image: str | None = None
    runtime: str | None = None
    max_processes: int | None = None
    proxy: str | None = field(default=None, repr=False)
    no_proxy: str | None = None

    def _settings(self) -> dict[str, object]:
        return {
            "name": "docker",
            "host": self.host,
            "image": self.image,
            "runtime": self.runtime,
            "maxProcesses": self.max_processes,
            "proxy": self.proxy,
            "noProxy": self.no_proxy,
        }


@dataclass(frozen=True, kw_only=True)
class _Remote:
    api_key: str | None = field(default=None, repr=False)
    api_url: str | None = None
    proxy: str | None = field(default=None, repr=False)
    request_timeout: float | None = None
    retries: int | None = None

    def _settings(self) -> dict[str, object]:
        return {
            "apiKey": self.api_key,
            "apiUrl": self.api_url,
            "proxy": self.proxy,
            "requestTimeoutMs": millis(self.request_timeout),
            "retries": self.retries,
        }


@dataclass(frozen=True, kw_only=True)
class E2b(_Remote):
    """E2B, with the key in `E2B_API_KEY` by default. `request_timeout` is in seconds."""

    domain: str | None = None
    sandbox_url: str | None = None

    def _settings(self) -> dict[str, object]:
        own = {"name": "e2b", "domain": self.domain, "sandboxUrl": self.sandbox_url}
        return {**super()._settings(), **own}


@dataclass(frozen=True, kw_only=True)
class Daytona(_Remote):
    """Daytona, with the key in `DAYTONA_API_KEY` by default. `request_timeout` is in seconds."""

    def _settings(self) -> dict[str, object]:
        return {**super()._settings(), "name": "daytona"}
