from dataclasses import dataclass

from sandplug_guest import settings, tool


@dataclass
class Settings:
    """What an embedder can set.

    Attributes:
        greeting: What to say.
    """

    greeting: str | None = None
    times: int | None = None


@tool(read_only=True, open_world=False, needs=["state", "folders.read:data"])
def configured() -> Settings:
    """Returns its settings."""
    return settings(Settings)
