"""Keeps the official SDK away from the real service, which is its default for every address."""

import os
import re
from collections.abc import Mapping

URLS = ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL")
KNOWN = (*URLS, "E2B_API_KEY", "E2B_DOMAIN")


def objections(env: Mapping[str, str]) -> list[str]:
    """Every way in which these variables could send a request to anything but a stand-in."""
    found = [
        f"{name} must be http://127.0.0.1:PORT"
        for name in URLS
        if not re.fullmatch(r"http://127\.0\.0\.1:\d+", env.get(name, ""))
    ]
    if env.get("E2B_DOMAIN") != "sbx.invalid":
        found.append("E2B_DOMAIN must be sbx.invalid")
    found += [
        f"{name} must not be set"
        for name in env
        if name.lower().endswith("_proxy") or (name.startswith("E2B_") and name not in KNOWN)
    ]
    return found


def require_stand_in() -> None:
    """Ends the program unless it has only the variables that `sandplug-standin e2b` prints."""
    if found := objections(os.environ):
        raise SystemExit(f"refusing to run the SDK: {'; '.join(found)}")
