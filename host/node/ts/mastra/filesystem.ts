// The sandbox's own disk, for Mastra's file tools.

import { posix } from "node:path";

import * as mastra from "@mastra/core/workspace";

import { SandplugError } from "../errors.js";
import type { Entry } from "../files.js";
import type { Sandbox } from "../sandbox.js";
import type { SandplugSandbox } from "./sandbox.js";

type ErrorClass = new (path: string, operation: string) => Error;

/** Mastra's tools tell failures apart by these classes. */
const ERRORS: Record<string, ErrorClass> = {
  "file.exists": mastra.FileExistsError,
  "file.is-dir": mastra.IsDirectoryError,
  "file.not-dir": mastra.NotDirectoryError,
  "file.not-empty": mastra.DirectoryNotEmptyError,
  "file.not-found": mastra.FileNotFoundError,
  "file.permission": mastra.PermissionError,
};
const MAX_DEPTH = 100;

export class Filesystem extends mastra.MastraFilesystem {
  readonly name = "Sandplug";
  readonly provider = "sandplug";
  status: mastra.ProviderStatus = "pending";
  readonly #owner: SandplugSandbox;

  constructor(owner: SandplugSandbox) {
    super({ name: "Sandplug" });
    this.#owner = owner;
  }

  get id(): string {
    return `${this.#owner.id}-files`;
  }

  getInstructions(): string {
    return `File tools see the sandbox's files. A relative path is under ${this.#owner.resolve()}.`;
  }

  async readFile(path: string, options?: mastra.ReadOptions): Promise<string | Buffer> {
    const content = await this.#at(path, (sandbox, file) => sandbox.read(file));
    return options?.encoding ? content.toString(options.encoding) : content;
  }

  async writeFile(
    path: string,
    content: mastra.FileContent,
    { overwrite, recursive, expectedMtime }: mastra.WriteOptions = {},
  ): Promise<void> {
    if (recursive === false) await this.#requireFolder(posix.dirname(path));
    await this.#requireVacant(path, overwrite);
    if (expectedMtime && (await this.exists(path))) {
      const { modifiedAt } = await this.stat(path);
      if (modifiedAt.getTime() !== expectedMtime.getTime()) {
        throw new mastra.StaleFileError(path, expectedMtime, modifiedAt);
      }
    }
    await this.#at(path, (sandbox, file) => sandbox.write(file, content));
  }

  async appendFile(path: string, content: mastra.FileContent): Promise<void> {
    await this.mkdir(posix.dirname(path));
    await this.#run(path, ["sh", "-c", 'cat >> "$0"'], content);
  }

  async deleteFile(path: string, options?: mastra.RemoveOptions): Promise<void> {
    await this.#at(path, async (sandbox, file) => {
      if (options?.force && !(await sandbox.exists(file))) return;
      if ((await sandbox.stat(file)).kind === "dir") throw new mastra.IsDirectoryError(path);
      await sandbox.remove(file);
    });
  }

  async copyFile(from: string, to: string, options?: mastra.CopyOptions): Promise<void> {
    const isFolder = (await this.stat(from)).type === "directory";
    if (isFolder && !options?.recursive) throw new mastra.IsDirectoryError(from);
    await this.#requireVacant(to, options?.overwrite);
    await this.mkdir(posix.dirname(to));
    await this.#run(to, ["cp", "-RHT", this.#owner.resolve(from)]);
  }

  async moveFile(from: string, to: string, options?: mastra.CopyOptions): Promise<void> {
    await this.#requireVacant(to, options?.overwrite);
    await this.mkdir(posix.dirname(to));
    await this.#at(from, (sandbox, file) => sandbox.rename(file, this.#owner.resolve(to)));
  }

  async mkdir(path: string, options?: { recursive?: boolean }): Promise<void> {
    if (options?.recursive === false) await this.#requireFolder(posix.dirname(path));
    await this.#at(path, (sandbox, folder) => sandbox.makeDir(folder));
  }

  async rmdir(path: string, { force, recursive }: mastra.RemoveOptions = {}): Promise<void> {
    if (force && !(await this.exists(path))) return;
    await this.#requireFolder(path);
    await this.#at(path, (sandbox, folder) => sandbox.remove(folder, { recursive }));
  }

  async readdir(path: string, options: mastra.ListOptions = {}): Promise<mastra.FileEntry[]> {
    await this.#requireFolder(path);
    const depth = options.recursive ? (options.maxDepth ?? MAX_DEPTH) + 1 : 1;
    const listed = await this.#at(path, (sandbox, folder) => sandbox.list(folder, { depth }));
    const entries: mastra.FileEntry[] = [];
    for (const entry of listed) {
      const { kind, size } = await this.#follow(entry).catch(() => entry);
      entries.push({
        name: posix.relative(this.#owner.resolve(path), entry.path),
        ...(kind === "dir" ? { type: "directory" } : { type: "file", size }),
        ...(entry.target === null ? {} : { isSymlink: true, symlinkTarget: entry.target }),
      });
    }
    const wanted = [options.extension ?? []].flat().map((it) => it.replace(/^\.?/, "."));
    const isWanted = ({ name, type }: mastra.FileEntry): boolean =>
      wanted.length === 0 || type === "directory" || wanted.includes(posix.extname(name));
    return entries.filter(isWanted);
  }

  exists(path: string): Promise<boolean> {
    return this.#at(path, (sandbox, file) => sandbox.exists(file));
  }

  async stat(path: string): Promise<mastra.FileStat> {
    const entry = await this.#at(path, (sandbox, file) => sandbox.stat(file));
    const { kind, size, modifiedAt } = await this.#follow(entry);
    const name = posix.basename(entry.path);
    const common = { name, path, modifiedAt, createdAt: modifiedAt };
    return kind === "dir"
      ? { ...common, type: "directory", size: 0 }
      : { ...common, type: "file", size, mimeType: mastra.getMimeType(name) };
  }

  async #follow(entry: Entry): Promise<Entry> {
    if (entry.kind !== "symlink") return entry;
    const target = await this.#run(entry.path, ["readlink", "-fn"]);
    return this.#at(target, (sandbox, file) => sandbox.stat(file));
  }

  async #requireFolder(path: string): Promise<void> {
    if (!(await this.exists(path))) throw new mastra.DirectoryNotFoundError(path);
    if ((await this.stat(path)).type !== "directory") throw new mastra.NotDirectoryError(path);
  }

  async #requireVacant(path: string, overwrite = true): Promise<void> {
    if (!overwrite && (await this.exists(path))) throw new mastra.FileExistsError(path);
  }

  /** Runs a program with the path as its last argument. */
  #run(path: string, command: string[], stdin?: mastra.FileContent): Promise<string> {
    return this.#at(path, async (sandbox, file) => {
      const { exitCode, stdout, stderr } = await sandbox.run([...command, file], { stdin });
      if (exitCode === 0) return stdout.toString();
      throw new mastra.FilesystemError(
        stderr.toString().trim() || `cannot use ${path}`,
        "EIO",
        path,
      );
    });
  }

  async #at<T>(path: string, work: (sandbox: Sandbox, path: string) => Promise<T>): Promise<T> {
    const sandbox = await this.#owner.started();
    try {
      return await work(sandbox, this.#owner.resolve(path));
    } catch (error) {
      const Known = error instanceof SandplugError && ERRORS[error.code];
      throw Known ? new Known(path, "access") : error;
    }
  }
}
