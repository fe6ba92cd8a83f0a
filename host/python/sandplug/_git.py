"""Git in a sandbox."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Literal, TypedDict, TypeVar, Unpack

from ._bridge import Answer, Request, check_options, millis, nothing, plain
from ._native import Handle
from ._records import each, fields
from ._twins import blocking, twin

T = TypeVar("T")
FileChange = Literal[
    "added", "modified", "deleted", "renamed", "copied", "type-changed", "untracked", "conflicted"
]


@dataclass(frozen=True)
class GitLogin:
    """A user and a password or token. Git offers it to `origin` alone, and does not store it."""

    origin: str
    """Such as `https://github.com`."""
    username: str
    password: str = field(repr=False)


class TransferOptions(TypedDict, total=False):
    """For a clone, a fetch, a pull or a push."""

    remote: str
    branch: str
    depth: int
    set_upstream: bool
    timeout: float
    login: GitLogin


@dataclass(frozen=True)
class FileStatus:
    """How a file differs from the last commit, in the index and in the working tree."""

    path: str
    original_path: str | None
    staged: FileChange | None
    unstaged: FileChange | None


@dataclass(frozen=True)
class GitStatus:
    """What `git status` says."""

    branch: str | None
    commit: str | None
    upstream: str | None
    ahead: int
    behind: int
    files: list[FileStatus]


@dataclass(frozen=True)
class Commit:
    """One entry of a log."""

    id: str
    parents: list[str]
    author_name: str
    author_email: str
    authored_at: datetime
    message: str


def _transfer(options: TransferOptions) -> dict[str, object]:
    check_options(options, TransferOptions)
    login = options.get("login")
    return {
        "remote": options.get("remote"),
        "branch": options.get("branch"),
        "depth": options.get("depth"),
        "setUpstream": options.get("set_upstream", False),
        "timeoutMs": millis(options.get("timeout")),
        "login": login and asdict(login),
    }


def _status(answer: Answer) -> GitStatus:
    files = [FileStatus(**fields(file)) for file in answer.value["files"]]
    return GitStatus(**{**answer.value, "files": files})


class Git:
    """The repository in one folder of a sandbox. Made by `Sandbox.git`."""

    def __init__(self, sandbox: Handle, folder: str) -> None:
        self.folder = folder
        self._sandbox = sandbox

    @blocking
    def init(self, *, branch: str | None = None) -> Request[None]:
        """Makes the folder a repository."""
        return self._request({"init": {"branch": branch}}, nothing)

    @blocking
    def clone(self, url: str, **options: Unpack[TransferOptions]) -> Request[None]:
        """Clones into the folder. The sandbox's network rules must allow the server."""
        return self._request({"clone": {"url": url, "options": _transfer(options)}}, nothing)

    @blocking
    def fetch(self, **options: Unpack[TransferOptions]) -> Request[None]:
        """Gets a remote's commits."""
        return self._request({"fetch": _transfer(options)}, nothing)

    @blocking
    def pull(self, **options: Unpack[TransferOptions]) -> Request[None]:
        """Gets a remote's commits, and brings the branch up to them."""
        return self._request({"pull": _transfer(options)}, nothing)

    @blocking
    def push(self, **options: Unpack[TransferOptions]) -> Request[None]:
        """Sends a branch's commits."""
        return self._request({"push": _transfer(options)}, nothing)

    @blocking
    def add_remote(self, name: str, url: str) -> Request[None]:
        """Names a remote."""
        return self._request({"addRemote": {"name": name, "url": url}}, nothing)

    @blocking
    def status(self) -> Request[GitStatus]:
        """The branch, and the files that have changed."""
        return self._request("status", _status)

    @blocking
    def add(self, *paths: str) -> Request[None]:
        """Stages these paths, or with none, all changes."""
        return self._request({"add": {"paths": paths or ["."]}}, nothing)

    @blocking
    def commit(
        self, message: str, *, author: tuple[str, str] | None = None, allow_empty: bool = False
    ) -> Request[str]:
        """Commits what is staged, and gives the id. `author` is a name and an email address."""
        commit = {"message": message, "author": author, "allowEmpty": allow_empty}
        return self._request({"commit": commit}, plain)

    @blocking
    def reset(
        self, target: str | None = None, *, mode: Literal["soft", "mixed", "hard"] = "mixed"
    ) -> Request[None]:
        """Moves the branch to `target`."""
        return self._request({"reset": {"mode": mode, "target": target}}, nothing)

    @blocking
    def restore(
        self, *paths: str, staged: bool = False, source: str | None = None
    ) -> Request[None]:
        """Discards the changes to these paths or, with `staged`, unstages them."""
        return self._request(
            {"restore": {"paths": paths, "staged": staged, "source": source}}, nothing
        )

    @blocking
    def diff(
        self, *, staged: bool = False, base: str | None = None, paths: Sequence[str] = ()
    ) -> Request[bytes]:
        """The changes, as a patch."""
        diff = {"staged": staged, "base": base, "paths": paths}
        return self._request({"diff": diff}, lambda it: it.contents[0])

    @blocking
    def log(
        self, revision: str | None = None, *, limit: int | None = None, paths: Sequence[str] = ()
    ) -> Request[list[Commit]]:
        """The latest commits, newest first."""
        return self._request(
            {"log": {"revision": revision, "limit": limit, "paths": paths}}, each(Commit)
        )

    @blocking
    def branches(self) -> Request[list[str]]:
        """The names of its local branches."""
        return self._request("branches", plain)

    @blocking
    def create_branch(self, name: str, *, start: str | None = None) -> Request[None]:
        """Makes a branch."""
        return self._request({"createBranch": {"name": name, "start": start}}, nothing)

    @blocking
    def checkout(self, branch: str) -> Request[None]:
        """Switches to a branch."""
        return self._request({"checkout": {"branch": branch}}, nothing)

    @blocking
    def delete_branch(self, name: str, *, force: bool = False) -> Request[None]:
        """Deletes a branch. One that is not merged needs `force`."""
        return self._request({"deleteBranch": {"name": name, "force": force}}, nothing)

    @blocking
    def set_config(self, key: str, value: str) -> Request[None]:
        """Changes a setting of this repository."""
        return self._request({"setConfig": {"key": key, "value": value}}, nothing)

    ainit = twin(init)
    aclone = twin(clone)
    afetch = twin(fetch)
    apull = twin(pull)
    apush = twin(push)
    aadd_remote = twin(add_remote)
    astatus = twin(status)
    aadd = twin(add)
    acommit = twin(commit)
    areset = twin(reset)
    arestore = twin(restore)
    adiff = twin(diff)
    alog = twin(log)
    abranches = twin(branches)
    acreate_branch = twin(create_branch)
    acheckout = twin(checkout)
    adelete_branch = twin(delete_branch)
    aset_config = twin(set_config)

    def _request(self, operation: object, result: Callable[[Answer], T]) -> Request[T]:
        body = {"sandbox": {"git": {"folder": self.folder, "operation": operation}}}
        return Request(body, [self._sandbox], result)
