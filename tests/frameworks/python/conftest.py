import pytest

from sandplug import Host, Policy


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def host():
    return Host()


@pytest.fixture(scope="session")
def toolbox(host):
    return host.load("toolbox.wasm")


@pytest.fixture(scope="session")
def policy():
    return Policy.from_file("toolbox.toml")


@pytest.fixture
def instance(toolbox, policy):
    with toolbox.start(policy) as instance:
        yield instance


@pytest.fixture(scope="session")
def probe(host):
    plugin = host.load("probe.wasm")
    return lambda **options: plugin.start(Policy.from_file("probe.toml"), **options)
