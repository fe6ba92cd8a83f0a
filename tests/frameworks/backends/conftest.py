"""Runs the backends' tests on one target, which `BACKEND_TARGET` names.

`base` and `image` are on `local`, the second with the image in `BACKEND_IMAGE`. `docker`, `e2b` and
`daytona` take their usual variables. The checks of `test_NAME.py` that must fail on a target are in
`expected_failures/NAME.toml`, with the reason for each. Its table `outdated` is for checks that
contradict their own framework's documented interface, and so fail on every target.
"""

import os
import re
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sandplug import Daytona, Docker, E2b, Host, Local

HERE = Path(__file__).parent
TARGET = os.environ.get("BACKEND_TARGET", "base")
PROVIDERS = {"base": Local, "image": Local, "docker": Docker, "e2b": E2b, "daytona": Daytona}
STAND_INS = {"e2b": "E2B_API_URL", "daytona": "DAYTONA_V2_API_URL"}
LOOPBACK = {None, "localhost", "127.0.0.1", "::1"}

os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="true")
refused_hosts = []


def refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo":
        name = args[0].decode() if isinstance(args[0], bytes) else args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        name = args[1][0]
    else:
        return
    if name not in LOOPBACK:
        refused_hosts.append(name)
        raise PermissionError(f"a test may not reach {name}")


def pytest_configure():
    variable = STAND_INS.get(TARGET)
    if variable and urlsplit(os.environ.get(variable, "")).hostname != "127.0.0.1":
        raise pytest.UsageError(f"{variable} must name a stand-in")
    # A proxy on loopback would hide where a request goes.
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "*"
    sys.addaudithook(refuse_other_hosts)


def pytest_collection_modifyitems(items):
    for item in items:
        listed = HERE / "expected_failures" / f"{item.path.stem.removeprefix('test_')}.toml"
        failures = tomllib.loads(listed.read_text()) if listed.exists() else {}
        if "image" in failures:
            raise pytest.UsageError(f"{listed.name}: every check must pass on an image")
        if reason := (failures.get("outdated", {}) | failures.get(TARGET, {})).get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.fixture(scope="session", autouse=True)
def nothing_reaches_the_network():
    """A framework may swallow the error that its telemetry gets."""
    yield
    assert refused_hosts == []


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def host():
    return Host(PROVIDERS[TARGET]())


@pytest.fixture(scope="session")
def options():
    """For `create_sandbox`."""
    return {"image": os.environ["BACKEND_IMAGE"]} if TARGET == "image" else {}


@pytest.fixture(scope="session")
def manual_example():
    """Gives the first Python example under a heading of docs/frameworks.md."""

    def example(heading):
        manual = (HERE.parents[2] / "docs/frameworks.md").read_text()
        section = manual.split(f"\n## {heading}\n")[1]
        return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]

    return example
