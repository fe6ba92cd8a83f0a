"""Network settings, and the proxy to a sandbox's ports."""

import os

import e2b
import httpx
import pytest
from e2b import ALL_TRAFFIC, AsyncSandbox, Sandbox, SandboxNetworkUpdate

pytestmark = pytest.mark.anyio


async def test_an_update_replaces_the_egress_rules(sdk: type[AsyncSandbox]) -> None:
    sandbox = await sdk.create(
        network={"allow_out": ["a.invalid"], "deny_out": [ALL_TRAFFIC], "https_ports": [8443]}
    )
    update: SandboxNetworkUpdate = {
        "deny_out": ["203.0.113.0/24"],
        "rules": {"b.invalid": [{"transform": {"headers": {"x": "y"}}}]},
    }
    await sandbox.update_network(update)
    with pytest.raises(e2b.SandboxException, match="400"):
        await sandbox.update_network({"allow_out": ["a.invalid"]})
    assert (await sandbox.get_info()).network == {**update, "https_ports": [8443]}

    await sandbox.update_network({"allow_internet_access": False})
    info = await sandbox.get_info()
    assert (info.network, info.allow_internet_access) == ({"https_ports": [8443]}, False)
    assert await sandbox.kill()


def test_a_private_port_answers_at_its_host_with_the_traffic_token() -> None:
    with Sandbox.create(network={"allow_public_traffic": False}) as sandbox:
        sandbox.files.write("page", "hello")
        server = sandbox.commands.run("python3 -u -m http.server -b 127.0.0.1", background=True)
        assert "Serving" in (next(iter(server))[0] or "")

        # The SDK's host never resolves, so it goes in a header to the stand-in's own address.
        url, host = f"{os.environ['E2B_SANDBOX_URL']}/page", {"Host": sandbox.get_host(8000)}
        token = {"E2B-Traffic-Access-Token": sandbox.traffic_access_token or ""}
        assert httpx.get(url, headers=host).status_code == 403
        assert httpx.get(url, headers=host | token).text == "hello"
