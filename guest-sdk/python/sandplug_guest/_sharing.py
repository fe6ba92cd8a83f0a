"""Letting others into a sandbox."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from wit_world.imports import sandboxes, sharing

from ._host import MAX_U16, Path, host_call, moment, seconds, text, unsigned


@dataclass(frozen=True)
class SignedUrl:
    """A URL that carries its own credential."""

    url: str = field(repr=False)
    expires_at: datetime


@dataclass(frozen=True)
class AccessToken:
    """A bearer token for the provider's own API in one sandbox, whose base is `url`."""

    token: str = field(repr=False)
    url: str
    expires_at: datetime


class Sharing:
    """Credentials for a sandbox. Needs `sharing`.

    Each works for whoever holds it, past the policy and the audit trail, for `lifetime` seconds.
    The most is `sharing.max-lifetime`.
    """

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    @host_call
    def download_url(self, path: Path, *, lifetime: float) -> SignedUrl:
        """Where to `GET` a file. Needs `sharing.files`, and `files.read` for the path."""
        return _signed(sharing.download_url(self._sandbox, text(path), seconds(lifetime)))

    @host_call
    def upload_url(self, path: Path, *, lifetime: float) -> SignedUrl:
        """Where to `POST` a file, as a multipart form with one part, named `file`.

        Needs `sharing.files`, and `files.write` for the path.
        """
        return _signed(sharing.upload_url(self._sandbox, text(path), seconds(lifetime)))

    @host_call
    def port_url(self, port: int, *, lifetime: float) -> SignedUrl:
        """Reaches a port with no headers, as a browser needs. Needs `sharing.ports` and `ports`."""
        number = unsigned(port, MAX_U16)
        return _signed(sharing.signed_port_url(self._sandbox, number, seconds(lifetime)))

    @host_call
    def revoke_urls(self) -> None:
        """Retires every URL so far. The provider may take half a minute to refuse them."""
        sharing.revoke_urls(self._sandbox)

    @host_call
    def create_token(
        self,
        *,
        lifetime: float,
        processes: bool = False,
        files: bool = False,
        ports: Iterable[int] = (),
    ) -> AccessToken:
        """Makes a token, which cannot be revoked. Needs `sharing.tokens`.

        Args:
            lifetime: In seconds.
            processes: Allows commands and terminals. Needs `processes` and `terminals`.
            files: Allows every file. Needs `files.read` and `files.write` for `/`.
            ports: Allows reaching these private ports. Needs `ports`.
        """
        options = sharing.TokenOptions(seconds(lifetime))
        if processes:
            options.allow_processes()
        if files:
            options.allow_files()
        for port in ports:
            options.allow_port(unsigned(port, MAX_U16))
        made = sharing.create_token(self._sandbox, options)
        return AccessToken(made.token, made.url, moment(made.expires_at_millis))


def _signed(signed: sharing.SignedUrl) -> SignedUrl:
    return SignedUrl(signed.url, moment(signed.expires_at_millis))
