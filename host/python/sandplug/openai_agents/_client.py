"""Creates, resumes and deletes sessions."""

import uuid
from typing import Literal, Unpack

from agents.sandbox import Manifest
from agents.sandbox.session import (
    BaseSandboxClient,
    BaseSandboxClientOptions,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
from pydantic import ConfigDict

from .. import Host, SandboxOptions
from .._reopen import options_for, reopen
from ._session import SandplugSandboxSession, SandplugSandboxSessionState, check_manifest


class SandplugSandboxClientOptions(BaseSandboxClientOptions):
    """The settings of one session. Those of its sandbox belong to the client."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["sandplug"] = "sandplug"
    exposed_ports: tuple[int, ...] = ()
    """Those that `resolve_exposed_port` may give. The client needs `public_ports=True`."""
    pause_on_exit: bool = False
    """Pauses the sandbox at the end, to be resumed, instead of destroying it."""


class SandplugSandboxClient(BaseSandboxClient[SandplugSandboxClientOptions | None]):
    """Gives each session a sandbox, made with the options of `Host.create_sandbox`.

    A stored state holds none of those, so it has no variables in it and can't widen the network.
    """

    backend_id = "sandplug"
    supports_default_options = True

    def __init__(
        self,
        host: Host | None = None,
        *,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._host = host or Host()
        self._options = options_for("openai-agents", options)
        self._instrumentation = instrumentation
        self._dependencies = dependencies

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: SandplugSandboxClientOptions | None = None,
    ) -> SandboxSession:
        options = options or SandplugSandboxClientOptions()
        if not isinstance(options, SandplugSandboxClientOptions):
            name = type(options).__name__
            raise TypeError(f"{name} is not supported: give SandplugSandboxClientOptions")
        manifest, session_id = manifest or Manifest(), uuid.uuid4()
        check_manifest(self._host, manifest)
        state = SandplugSandboxSessionState(
            session_id=session_id,
            manifest=manifest,
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            exposed_ports=options.exposed_ports,
            pause_on_exit=options.pause_on_exit,
            provider=self._host.provider,
        )
        return await self.resume(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Takes up the same sandbox, or else a new one, which `start` fills from the snapshot."""
        if not isinstance(state, SandplugSandboxSessionState):
            raise TypeError(f"a session of `{state.type}` can't be resumed by Sandplug")
        state.assert_path_grants_rebound()
        check_manifest(self._host, state.manifest)
        if state.exposed_ports and not self._options.get("public_ports"):
            raise ValueError(
                "`exposed_ports` needs a client with `public_ports=True`, "
                "because the SDK's endpoints can't carry a token"
            )
        found = None
        if state.sandbox_id and state.provider == self._host.provider:
            found = await reopen(self._host, state.sandbox_id, self._options)
        sandbox = found or await self._host.acreate_sandbox(**self._options)
        state.provider, state.sandbox_id = self._host.provider, sandbox.id
        state.workspace_root_ready &= found is not None
        session = SandplugSandboxSession(self._host, sandbox, state, resumed=found is not None)
        return self._wrap_session(session, instrumentation=self._instrumentation)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """Ends the session's sandbox. One with `pause_on_exit` stays paused."""
        if not isinstance(session._inner, SandplugSandboxSession):
            raise TypeError(f"a session of `{session.state.type}` can't be deleted by Sandplug")
        await session._inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, SandplugSandboxSessionState)
