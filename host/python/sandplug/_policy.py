"""What an instance is granted."""

import os
from collections.abc import Mapping
from typing import Self

from ._bridge import make


class Policy:
    """TOML text, or the same tables as a mapping. An unknown key is a `UsageError`."""

    def __init__(self, policy: str | Mapping[str, object]) -> None:
        request = {"policyText": policy} if isinstance(policy, str) else {"policyTable": {**policy}}
        _, self._handle = make(request)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a TOML file."""
        return cls._of({"policyFile": os.fspath(path)})

    @classmethod
    def _of(cls, request: object) -> Self:
        policy = cls.__new__(cls)
        _, policy._handle = make(request)
        return policy
