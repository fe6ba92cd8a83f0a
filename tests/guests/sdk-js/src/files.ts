// A sandbox's files, and the host's folders.

import { Failure, Folder, Sandbox, supports, tool, waitAny, z } from "@sandplug/guest";
import type { Entry, Watcher } from "@sandplug/guest";

import { code } from "./caught.ts";

const MIB = 1 << 20;

const names = (entries: Entry[]): string[] => entries.map((entry) => entry.name);

/** The engine interprets loops, so comparing hashes is far quicker than comparing bytes. */
async function same(a: Uint8Array, b: Uint8Array): Promise<boolean> {
  const hash = async (bytes: Uint8Array): Promise<string> =>
    new Uint8Array(await crypto.subtle.digest("SHA-1", bytes as BufferSource)).join();
  return (await hash(a)) === (await hash(b));
}

export const files = tool({
  description: "Uses every file operation, on binary content and names that are not ASCII.",
  run() {
    using sandbox = Sandbox.create();
    const { files } = sandbox;
    const script = "d/sub/café 🦀";
    files.write(
      "d/bytes",
      Uint8Array.from({ length: 256 }, (_, byte) => byte),
    );
    const unwritten = files
      .writeMany([
        { path: script, content: "héllo", mode: 0o755 },
        { path: "d/empty", content: "" },
      ])
      .find(Boolean);
    if (unwritten) throw unwritten;
    files.rename("d/empty", "d/moved");
    files.chmod("d/moved", 0o600);
    (supports("files.user") ? files.as("root") : files).makeDir("d/made");
    const made = files.stat("d/made").kind === "dir";
    files.remove("d/made");
    return {
      bytes: [...files.readBytes("d/bytes")],
      sha256: sandbox.commands.run(["sha256sum", "d/bytes"]).stdout.slice(0, 64),
      text: files.read(script),
      not_text: code(() => files.read("d/bytes")),
      too_large: code(() => files.readBytes("d/bytes", { maxBytes: 255 })),
      many: files
        .readMany(["d/moved", "nope"])
        .map((it) => (it instanceof Failure ? it.code : null)),
      made,
      modes: [files.stat(script).mode, files.stat("d/moved").mode],
      listed: names(files.list("d")),
      walked: names(files.list("d", { depth: 2 })),
      not_empty: code(() => files.remove("d")),
      empty_path: code(() => files.remove("", { recursive: true })),
      removed: code(() => files.remove("d", { recursive: true })),
      exists: files.exists("d"),
    };
  },
});

function firstCreated(watcher: Watcher): string | undefined {
  waitAny([watcher]);
  for (const { kind, path } of watcher) if (kind === "created") return path;
  return undefined;
}

export const watch = tool({
  description:
    "Watches a folder at one level and at any depth, and reports the first file that each sees appear.",
  run() {
    using sandbox = Sandbox.create();
    sandbox.files.makeDir("w/sub");
    using shallow = sandbox.files.watch("w");
    using deep = sandbox.files.watch("w", { recursive: true });
    sandbox.commands.run("touch w/sub/deep w/né");
    return { created: [shallow, deep].map(firstCreated) };
  },
});

export const big_file = tool({
  description:
    "Streams a file of `mib` MiB in and out, a MiB at a time. Every byte of a MiB is its number.",
  input: z.object({ mib: z.int().min(0) }),
  async run({ mib }) {
    using sandbox = Sandbox.create();
    const [expected, found] = [new Uint8Array(MIB), new Uint8Array(MIB)];
    using writer = sandbox.files.create("big");
    for (let number = 0; number < mib; number++) writer.write(expected.fill(number));
    const written = writer.finish();

    using reader = sandbox.files.open("big");
    waitAny([reader]);
    let intact = true;
    for (let number = 0; number < mib; number++) {
      intact &&= reader.readInto(found) === MIB;
      intact &&= await same(found, expected.fill(number));
    }
    return { written, intact, left: reader.read()?.length ?? 0 };
  },
});

export const whole_file = tool({
  description: "Writes and reads a file of `size` bytes whole, however many calls that takes.",
  input: z.object({ size: z.int().min(251) }),
  async run({ size }) {
    using sandbox = Sandbox.create();
    const { files } = sandbox;
    const content = new Uint8Array(size);
    content.set(Array.from({ length: 251 }, (_, byte) => byte));
    for (let filled = 251; filled < size; filled *= 2) content.copyWithin(filled, 0, filled);
    files.write("whole", content);
    return {
      size: files.stat("whole").size,
      intact: await same(files.readBytes("whole"), content),
      one_short: code(() => files.readBytes("whole", { maxBytes: size - 1 })),
    };
  },
});

export const folders = tool({
  description:
    "Reads and writes the host folder `data`, and copies its `in` through a sandbox to its `out`.",
  run() {
    using sandbox = Sandbox.create();
    const folder = Folder.open("data");
    folder.write("in/new.txt", folder.read("in/old.txt").toUpperCase());
    const sent = folder.copyToSandbox("in", sandbox.files, "tree", { exclude: ["*.log"] });
    const fetched = folder.copyFromSandbox(sandbox.files, "tree", "out");
    const repository = folder.copyRepositoryToSandbox("in", sandbox.files, "r");
    return {
      repository: [repository.files, repository.ignored],
      sent: [sent.files, sent.bytes],
      fetched: [fetched.files, fetched.bytes],
      out: names(folder.list("out")),
    };
  },
});
