"""Git in a sandbox."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypedDict, Unpack

from wit_world.imports import git, sandboxes

from ._host import Path, host_call, known, millis, moment, text, texts, unsigned

Scope = Literal["local", "global", "system"]


@dataclass(frozen=True)
class FileStatus:
    """One file that differs.

    Attributes:
        path: From the top of the repository.
        original_path: What it was renamed or copied from.
        staged: How the index differs from `HEAD`: `added`, `modified`, `deleted`, `renamed`,
            `copied` or `type-changed`.
        unstaged: How the file differs from the index: those, `untracked` or `conflicted`.
    """

    path: str
    original_path: str | None
    staged: str | None
    unstaged: str | None


@dataclass(frozen=True)
class GitStatus:
    """A repository's changes, its `branch` unless it is detached, and its `upstream`."""

    branch: str | None
    commit: str | None
    upstream: str | None
    ahead: int
    behind: int
    files: list[FileStatus]

    @property
    def has_conflicts(self) -> bool:
        """Whether a merge has left any file unresolved."""
        return any(file.unstaged == "conflicted" for file in self.files)


@dataclass(frozen=True)
class Branches:
    """A repository's own branches, and the one that is checked out."""

    names: list[str]
    current: str | None


@dataclass(frozen=True)
class Commit:
    """One commit."""

    id: str
    parents: list[str]
    author_name: str
    author_email: str
    authored_at: datetime
    message: str


class TransferOptions(TypedDict, total=False):
    """Settings for a clone, a fetch, a pull or a push.

    Attributes:
        remote: Default: the branch's upstream if no branch is named, else `origin`.
        branch: Default: the remote's own for a clone, all for a fetch, else the current one.
        depth: Fetches only this many of the newest commits.
        set_upstream: Has the branch follow the remote's from now on.
        secret: The name of the secret to log in with. A refusal is `git.authentication`.
        timeout: Seconds until git is killed, as `git.timeout`.
    """

    remote: str | None
    branch: str | None
    depth: int | None
    set_upstream: bool
    secret: str | None
    timeout: float | None


class Git:
    """A repository. Needs `processes`.

    Its files are named from its top, and no name is taken for an option or a pattern.
    """

    def __init__(self, sandbox: sandboxes.Sandbox, path: str) -> None:
        self._at = (sandbox, path)

    @host_call
    def init(self, *, initial_branch: str | None = None, bare: bool = False) -> None:
        """Makes the folder a repository."""
        git.init(*self._at, _maybe(initial_branch), bool(bare))

    @host_call
    def clone(self, url: str, **options: Unpack[TransferOptions]) -> None:
        """Clones into the folder, which must be missing or empty."""
        git.clone(*self._at, text(url), _transfer(options))

    @host_call
    def fetch(self, **options: Unpack[TransferOptions]) -> None:
        """Brings in a remote's commits, and changes no file."""
        git.fetch(*self._at, _transfer(options))

    @host_call
    def pull(self, **options: Unpack[TransferOptions]) -> None:
        """Fetches and merges. It may fail as `git.no-upstream` or `git.conflict`."""
        git.pull(*self._at, _transfer(options))

    @host_call
    def push(self, **options: Unpack[TransferOptions]) -> None:
        """Sends a branch, never by force. It may fail as `git.no-upstream` or `git.rejected`."""
        git.push(*self._at, _transfer(options))

    @host_call
    def remotes(self) -> dict[str, str]:
        """The URL of each remote."""
        return {remote.name: remote.url for remote in git.list_remotes(*self._at)}

    @host_call
    def add_remote(self, name: str, url: str, *, overwrite: bool = False) -> None:
        """Adds a remote. One that exists needs `overwrite`."""
        git.add_remote(*self._at, text(name), text(url), bool(overwrite))

    @host_call
    def status(self) -> GitStatus:
        """Describes its branch and every change."""
        found = git.status(*self._at)
        files = [
            FileStatus(it.path, it.original_path, _word(it.staged), _word(it.unstaged))
            for it in found.files
        ]
        return GitStatus(
            found.branch, found.commit, found.upstream, found.ahead, found.behind, files
        )

    @host_call
    def branches(self) -> Branches:
        """Lists its branches."""
        found = git.list_branches(*self._at)
        return Branches(found.names, found.current)

    @host_call
    def create_branch(self, name: str, start: str | None = None) -> None:
        """Creates a branch at `start`, by default `HEAD`, and checks it out."""
        git.create_branch(*self._at, text(name), _maybe(start))

    @host_call
    def checkout(self, branch: str) -> None:
        """Checks out a branch. It never overwrites a change."""
        git.checkout(*self._at, text(branch))

    @host_call
    def delete_branch(self, name: str, *, force: bool = False) -> None:
        """Deletes a branch. One that is not merged needs `force`."""
        git.delete_branch(*self._at, text(name), bool(force))

    @host_call
    def add(self, files: Iterable[Path] = (".",)) -> None:
        """Stages files and folders, by default all."""
        git.add(*self._at, texts(files))

    @host_call
    def commit(
        self, message: str, *, author: tuple[str, str] | None = None, allow_empty: bool = False
    ) -> str:
        """Commits what is staged, and returns its id. `author` is a name and an email address."""
        person = None if author is None else git.Person(*texts(author))
        return git.create_commit(*self._at, text(message), person, bool(allow_empty))

    @host_call
    def reset(
        self,
        target: str | None = None,
        *,
        mode: Literal["soft", "mixed", "hard", "merge", "keep"] = "mixed",
    ) -> None:
        """Moves the current branch to `target`, by default `HEAD`."""
        git.reset(*self._at, git.ResetMode[mode.upper()], _maybe(target))

    @host_call
    def restore(
        self,
        files: Iterable[Path],
        *,
        staged: bool = False,
        worktree: bool | None = None,
        source: str | None = None,
    ) -> None:
        """Discards changes or, if `staged`, unstages them. `worktree` then does both."""
        in_worktree = not staged if worktree is None else bool(worktree)
        git.restore(*self._at, texts(files), bool(staged), in_worktree, _maybe(source))

    @host_call
    def diff(
        self, base: str | None = None, *, staged: bool = False, files: Iterable[Path] = ()
    ) -> bytes:
        """A patch against the index, of the index against `HEAD` if `staged`, or against `base`."""
        return git.diff(*self._at, bool(staged), _maybe(base), texts(files))

    @host_call
    def log(
        self, revision: str | None = None, *, limit: int = 100, files: Iterable[Path] = ()
    ) -> list[Commit]:
        """The newest commits of a revision or a range that change these files, or any."""
        found = git.log(*self._at, _maybe(revision), unsigned(limit), texts(files))
        return [
            Commit(
                it.id,
                it.parents,
                it.author.name,
                it.author.email,
                moment(it.authored_at_millis),
                it.message,
            )
            for it in found
        ]

    @host_call
    def get_config(self, key: str, *, scope: Scope | None = None) -> str | None:
        """A setting in one scope or, with none, the one in force."""
        chosen = None if scope is None else git.ConfigScope[scope.upper()]
        return git.get_config(*self._at, text(key), chosen)

    @host_call
    def set_config(self, key: str, value: str, *, scope: Scope = "local") -> None:
        """Changes a setting."""
        git.set_config(*self._at, text(key), text(value), git.ConfigScope[scope.upper()])

    @host_call
    def set_user(self, name: str, email: str, *, scope: Scope = "local") -> None:
        """Sets who commits."""
        git.set_user(*self._at, git.Person(text(name), text(email)), git.ConfigScope[scope.upper()])

    @host_call
    def store_credential(self, secret: str) -> None:
        """Writes a secret to the sandbox's disk, for every later git there. Needs `git.store`."""
        git.store_credential(self._at[0], text(secret))


def _maybe(value: str | None) -> str | None:
    return None if value is None else text(value)


def _word(change: git.FileChange | None) -> str | None:
    return None if change is None else change.name.lower().replace("_", "-")


def _transfer(options: TransferOptions) -> git.TransferOptions:
    known(options, TransferOptions.__optional_keys__)
    transfer = git.TransferOptions()
    if (remote := options.get("remote")) is not None:
        transfer.set_remote(text(remote))
    if (branch := options.get("branch")) is not None:
        transfer.set_branch(text(branch))
    if (depth := options.get("depth")) is not None:
        transfer.set_depth(unsigned(depth))
    if (secret := options.get("secret")) is not None:
        transfer.set_secret(text(secret))
    if (timeout := options.get("timeout")) is not None:
        transfer.set_timeout_millis(millis(timeout))
    transfer.set_upstream(bool(options.get("set_upstream")))
    return transfer
