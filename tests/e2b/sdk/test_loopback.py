"""The guard itself. Nothing here calls the SDK."""

import pytest

from loopback import URLS, objections

SAFE = {**dict.fromkeys(URLS, "http://127.0.0.1:1"), "E2B_DOMAIN": "sbx.invalid"}


def test_the_stand_ins_variables_pass() -> None:
    assert objections(SAFE) == []


@pytest.mark.parametrize("name", SAFE)
def test_each_of_them_is_needed(name: str) -> None:
    [objection] = objections({key: value for key, value in SAFE.items() if key != name})
    assert name in objection


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("E2B_API_URL", "http://127.0.0.1.invalid:1"),
        ("E2B_SANDBOX_URL", "http://127.0.0.1:1@sbx.invalid"),
        ("E2B_DOMAIN", "other.invalid"),
        ("E2B_DEBUG", "true"),
        ("http_proxy", "http://127.0.0.1:1"),
    ],
)
def test_another_route_out_is_refused(name: str, value: str) -> None:
    [objection] = objections({**SAFE, name: value})
    assert name in objection
