"""A sandbox's files, and the host's folders."""

from sandplug_guest import Folder, Sandbox, SandplugError, supports, tool, wait_any

from . import Json, code

MIB = 1 << 20


@tool
def files() -> Json:
    """Uses every file operation, on binary content and names that are not ASCII."""
    with Sandbox.create() as sandbox:
        files, script = sandbox.files, "d/sub/café 🦀"
        files.write("d/bytes", bytes(range(256)))
        files.write_files(
            [{"path": script, "data": "héllo", "mode": 0o755}, {"path": "d/empty", "data": ""}]
        )
        files.rename("d/empty", "d/moved")
        files.chmod("d/moved", 0o600)
        (files.as_user("root") if supports("files.user") else files).make_dir("d/made")
        made = files.get_info("d/made").type == "dir"
        files.remove("d/made")
        many = files.read_files(["d/moved", "nope"])
        return {
            "bytes": list(files.read("d/bytes", "bytes")),
            "sha256": sandbox.commands.run(["sha256sum", "d/bytes"]).stdout[:64],
            "text": files.read(script),
            "not_text": code(lambda: files.read("d/bytes")),
            "too_large": code(lambda: files.read("d/bytes", "bytes", max_bytes=255)),
            "many": [it.code if isinstance(it, SandplugError) else None for it in many],
            "made": made,
            "modes": [files.get_info(script).mode, files.get_info("d/moved").mode],
            "listed": [entry.name for entry in files.list("d")],
            "walked": [entry.name for entry in files.list("d", depth=2)],
            "not_empty": code(lambda: files.remove("d")),
            "empty_path": code(lambda: files.remove("", recursive=True)),
            "removed": code(lambda: files.remove("d", recursive=True)),
            "exists": files.exists("d"),
        }


@tool
def watch() -> Json:
    """Watches a folder at one level and at any depth, for the first file that each sees appear."""
    with Sandbox.create() as sandbox:
        files = sandbox.files
        files.make_dir("w/sub")
        with files.watch_dir("w") as level, files.watch_dir("w", recursive=True) as tree:
            sandbox.commands.run("touch w/sub/deep w/né")
            wait_any([level.subscribe()])
            created = [next(it.path for it in w if it.type == "created") for w in (level, tree)]
            return {"created": created}


@tool
def big_file(mib: int) -> Json:
    """Streams a file in and out, a MiB at a time. Every byte of a MiB is its number."""

    def chunk(number: int) -> bytes:
        return bytes([number % 256]) * MIB

    with Sandbox.create() as sandbox:
        with sandbox.files.open("big", "wb") as writer:
            writer.writelines(map(chunk, range(mib)))
        with sandbox.files.open("big", "rb") as reader:
            wait_any([reader.subscribe()])
            return {
                "written": sandbox.files.get_info("big").size,
                "intact": all(reader.read(MIB) == chunk(number) for number in range(mib)),
                "left": len(reader.read()),
            }


@tool
def whole_file(size: int) -> Json:
    """Writes and reads a file of `size` bytes whole, however many calls that takes."""
    with Sandbox.create() as sandbox:
        files = sandbox.files
        content = (bytes(range(251)) * (size // 251 + 1))[:size]
        files.write("whole", content)
        return {
            "size": files.get_info("whole").size,
            "intact": files.read("whole", "bytes") == content,
            "one_short": code(lambda: files.read("whole", "bytes", max_bytes=size - 1)),
        }


@tool
def folders() -> Json:
    """Reads and writes the host folder `data`, and copies its `in` through a sandbox to `out`."""
    with Sandbox.create() as sandbox, Folder.open("data") as folder:
        folder.write("in/new.txt", folder.read("in/old.txt").upper())
        sent = folder.copy_to_sandbox("in", sandbox.files, "tree", exclude=["*.log"])
        fetched = folder.copy_from_sandbox(sandbox.files, "tree", "out")
        repository = folder.copy_repository_to_sandbox("in", sandbox.files, "r")
        return {
            "repository": [repository.files, repository.ignored],
            "sent": [sent.files, sent.bytes],
            "fetched": [fetched.files, fetched.bytes],
            "out": [entry.name for entry in folder.list("out")],
        }
