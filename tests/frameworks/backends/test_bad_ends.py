"""What every backend does when its framework is missing, or its program is killed."""

import signal
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

# The module of each backend, with its framework's module and its extra.
BACKENDS = {
    "deepagents": ("deepagents", "deepagents"),
    "inspect_ai": ("inspect_ai", "inspect"),
    "openai_agents": ("agents", "openai-agents"),
    "pydantic_ai": ("pydantic_ai", "pydantic-ai"),
}
# Each leaves a sandbox in use.
PROGRAMS = {
    "deepagents": """
from sandplug.deepagents import SandplugBackend
backend = SandplugBackend(host, **options)
backend.execute("true")
""",
    "openai_agents": """
from sandplug.openai_agents import SandplugSandboxClient
session = wait(SandplugSandboxClient(host, **options).create())
wait(session.start())
""",
    "pydantic_ai": """
from sandplug.pydantic_ai import SandplugBackend
backend = SandplugBackend(host, **options)
wait(backend.run(["true"]))
""",
}


def python(source):
    command = [sys.executable, "-c", source]
    return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)


@pytest.mark.short
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_missing_extra_names_the_install_command(backend):
    framework, extra = BACKENDS[backend]

    ran = python(f"import sys; sys.modules[{framework!r}] = None; import sandplug.{backend}")

    assert f'pip install "sandplug[{extra}]"' in ran.stderr.splitlines()[-1]


@pytest.mark.parametrize("backend", PROGRAMS)
def test_a_killed_program_leaves_only_what_expires(host, options, backend):
    labels = {"test": uuid.uuid4().hex}
    ran = python(f"""
import asyncio, os, conftest, sandplug
conftest.pytest_configure()
host, wait = sandplug.Host(conftest.PROVIDERS[conftest.TARGET]()), asyncio.Runner().run
options = {options | {"labels": labels}!r}
{PROGRAMS[backend]}
os.kill(os.getpid(), 9)
""")

    assert ran.returncode == -signal.SIGKILL, ran.stderr
    [left] = host.list_sandboxes(labels=labels)
    host.open_sandbox(left.id).destroy()
    assert left.expires_at < datetime.now(UTC) + timedelta(minutes=20)
