"""A sandbox backend for LangChain's deepagents."""

from typing import Self, Unpack

from . import CommandResult, Host, ProviderError, Sandbox, SandboxOptions
from ._extras import require

with require("deepagents"):
    from deepagents.backends.protocol import (
        ExecuteResponse,
        FileDownloadResponse,
        FileUploadResponse,
    )
    from deepagents.backends.sandbox import BaseSandbox

__all__ = ["SandplugBackend"]

_FILE_ERRORS = {
    "file.not-found": "file_not_found",
    "file.permission": "permission_denied",
    "file.is-dir": "is_directory",
    "file.not-dir": "invalid_path",
    "file.invalid": "invalid_path",
}
# One pipe keeps the two streams in the order in which they were written.
_JOIN_STREAMS = "exec 2>&1; "
# As the `timeout` command exits.
_TIMED_OUT = 124


class SandplugBackend(BaseSandbox):
    """Creates a sandbox, which `close` and `with` destroy. One given as `sandbox` stays yours.

    `timeout` is in seconds, for the commands that bring none. The sandbox needs `python3`.
    """

    def __init__(
        self,
        host: Host | None = None,
        *,
        sandbox: Sandbox | None = None,
        timeout: float = 600,
        **options: Unpack[SandboxOptions],
    ) -> None:
        if sandbox and (host or options):
            raise ValueError(f"`{next(iter(options), 'host')}` has no effect on a given `sandbox`")
        options.setdefault("keep_alive", True)
        self.sandbox = sandbox or (host or Host()).create_sandbox(**options)
        self._is_owned = sandbox is None
        self._timeout = timeout

    @property
    def id(self) -> str:
        return self.sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return _response(self.sandbox.run(_JOIN_STREAMS + command, timeout=self._limit(timeout)))

    async def aexecute(
        self,
        command: str,
        *,
        timeout: int | None = None,  # noqa: ASYNC109 (the sandbox keeps this time)
    ) -> ExecuteResponse:
        """The inherited one uses a thread, so cancelling it would leave the command running."""
        ran = await self.sandbox.arun(_JOIN_STREAMS + command, timeout=self._limit(timeout))
        return _response(ran)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def close(self) -> None:
        """Destroys the sandbox, if it was created here."""
        if self._is_owned:
            self.sandbox.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _limit(self, timeout: int | None) -> float | None:
        # To deepagents, 0 means no limit.
        return (self._timeout if timeout is None else timeout) or None

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self.sandbox.write(path, content)
        except ProviderError as error:
            return FileUploadResponse(path, error=_FILE_ERRORS.get(error.code, str(error)))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.sandbox.read(path))
        except ProviderError as error:
            return FileDownloadResponse(path, error=_FILE_ERRORS.get(error.code, str(error)))


def _response(ran: CommandResult) -> ExecuteResponse:
    # A script that does not parse is refused before the streams are joined.
    output = (ran.stdout + ran.stderr).decode(errors="replace")
    code = 128 + ran.signal if ran.signal else ran.exit_code
    if ran.timed_out:
        output, code = f"{output}\nThe command timed out, and was stopped.", _TIMED_OUT
    return ExecuteResponse(output, exit_code=code, truncated=ran.dropped_bytes > 0)
