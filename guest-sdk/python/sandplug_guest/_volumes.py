"""Folders that outlive sandboxes."""

import builtins
from dataclasses import dataclass
from functools import partial
from typing import Self

from wit_world.imports import volumes

from ._files import Filesystem
from ._host import host_call, text


@dataclass(frozen=True)
class Volume:
    """A folder for `volume_mounts`. `Volume(name)` refers to one that exists. Needs `volumes`."""

    name: str

    @classmethod
    @host_call
    def create(cls, name: str | None = None, *, kept: bool = False) -> Self:
        """Creates an empty volume, by default with a random name.

        It is deleted when the instance ends, unless it is `kept`, which needs `kept.volumes`.
        """
        options = volumes.VolumeOptions()
        if name is not None:
            options.set_name(text(name))
        options.set_kept(bool(kept))
        return cls(volumes.create_volume(options))

    @classmethod
    @host_call
    def list(cls) -> builtins.list[Self]:
        """The instance's volumes and those that its scope keeps, sorted by name."""
        return [cls(name) for name in volumes.list_volumes()]

    @property
    @host_call
    def files(self) -> Filesystem:
        """Its content, with no sandbox. Paths start at its top, and it has no users."""
        return Filesystem(partial(volumes.volume_files, text(self.name)))

    @host_call
    def delete(self) -> None:
        """Deletes it with its content. While it is mounted, some providers refuse."""
        volumes.delete_volume(text(self.name))
