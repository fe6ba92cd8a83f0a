"""The options of the toolbox that the package carries."""

from collections.abc import Sequence
from typing import Any, cast

from ._bridge import check_options
from ._plugin import StartOptions
from ._policy import Policy


class ToolboxOptions(StartOptions, total=False):
    """What `start` takes, and what can be changed in the toolbox's own policy."""

    image: str | None
    """What its sandboxes start from, such as `python:3.13`. Default: the template `base`."""
    allow: Sequence[str]
    """What they may reach, such as `pypi.org`. Default: nothing."""
    deny: Sequence[str]
    """The exceptions to `allow`."""


def split_options(policy: Policy | None, options: ToolboxOptions) -> tuple[Policy, StartOptions]:
    check_options(options, ToolboxOptions)
    rest: dict[str, Any] = {"name": "toolbox"}
    rest |= {name: value for name, value in options.items() if value is not None}
    changes = {name: rest.pop(name) for name in ("image", "allow", "deny") if name in rest}
    if policy is None:
        policy = Policy._of({"toolboxPolicy": changes})
    elif changes:
        raise TypeError(f"give either a policy or `{next(iter(changes))}`, not both")
    return policy, cast(StartOptions, rest)
