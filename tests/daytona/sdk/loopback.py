"""Keeps the official SDK away from the real service, which is where it goes by default."""

import os
import re
from collections.abc import Mapping

URLS = ("DAYTONA_V2_API_URL", "DAYTONA_V0_API_URL")
KNOWN = (*URLS, "DAYTONA_API_KEY")


def objections(env: Mapping[str, str]) -> list[str]:
    """Every way in which these variables could send a request to anything but a stand-in."""
    missing = [
        f"{name} must be http://127.0.0.1:PORT"
        for name in URLS
        if not re.fullmatch(r"http://127\.0\.0\.1:\d+", env.get(name, ""))
    ]
    stray = [
        f"{name} must not be set"
        for name in env
        if name.lower().endswith("_proxy") or (name.startswith("DAYTONA_") and name not in KNOWN)
    ]
    return missing + stray


def require_stand_in() -> None:
    """Ends the program unless it has only the variables that `sandplug-standin daytona` prints."""
    if found := objections(os.environ):
        raise SystemExit(f"refusing to run the SDK: {'; '.join(found)}")
