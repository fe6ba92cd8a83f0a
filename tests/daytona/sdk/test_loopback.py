"""The guard itself. Nothing here calls the SDK."""

import pytest

from loopback import URLS, objections

SAFE = dict.fromkeys(URLS, "http://127.0.0.1:1")


def test_the_variable_of_the_older_api_does_not_do() -> None:
    assert objections(SAFE) == []
    assert len(objections({"DAYTONA_API_URL": "http://127.0.0.1:1"})) == 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DAYTONA_V2_API_URL", ""),
        ("DAYTONA_V2_API_URL", "http://127.0.0.1:1@daytona.invalid"),
        ("DAYTONA_V0_API_URL", "http://127.0.0.1.invalid:1"),
        ("HTTPS_PROXY", "http://127.0.0.1:1"),
    ],
)
def test_another_route_out_is_refused(name: str, value: str) -> None:
    [objection] = objections({**SAFE, name: value})
    assert name in objection
