// A sandbox's files.

import type { Made } from "./request.js";
import { Reader, Writer } from "./streams.js";
import { known, viewOf, type Abortable, type Content, type Target } from "./target.js";

export interface FileOptions extends Abortable {
  /** Whose rights apply, and who owns what is made. */
  user?: string;
}

export interface Entry {
  path: string;
  kind: "file" | "dir" | "symlink" | "other";
  size: number;
  mode: number;
  modifiedAt: Date;
  /** Of a symlink. */
  target: string | null;
}

export interface TextMatch {
  path: string;
  line: number;
  content: string;
}

export interface Change {
  kind: "created" | "written" | "removed" | "renamed" | "attributes" | "overflow";
  /** Relative to the watched folder. */
  path: string;
}

export interface Copied {
  files: number;
  bytes: number;
}

type With<Options> = FileOptions & Partial<Options>;
type CopyOptions = With<{ exclude: readonly string[] }>;

/** The file calls of a `Sandbox`. A relative path is under `/home/user`. */
export class Files {
  readonly #sandbox: Target;

  /** @internal */
  constructor(sandbox: Target) {
    this.#sandbox = sandbox;
  }

  /** Fails if the file has more than `maxBytes`. Default: 256 MiB. */
  async read(path: string, options: With<{ maxBytes: number }> = {}): Promise<Buffer> {
    const [, , [content]] = await this.#send("read", { path }, options, ["maxBytes"]);
    return content ?? Buffer.alloc(0);
  }

  /** Writes a file, and makes its folders. Bytes are not copied, so don't change them meanwhile. */
  async write(path: string, content: Content, options: FileOptions = {}): Promise<void> {
    await this.#send("write", { path }, options, [], viewOf(content));
  }

  async readStream(path: string, options: FileOptions = {}): Promise<Reader> {
    return new Reader((await this.#send("readStream", { path }, options))[1]);
  }

  async writeStream(path: string, options: FileOptions = {}): Promise<Writer> {
    return new Writer((await this.#send("writeStream", { path }, options))[1]);
  }

  /** The changes in a folder, from now on. */
  async watch(path: string, options: With<{ recursive: boolean }> = {}): Promise<Reader<Change>> {
    return new Reader((await this.#send("watch", { path }, options, ["recursive"]))[1]);
  }

  /** Does not follow a symlink. */
  stat(path: string, options: FileOptions = {}): Promise<Entry> {
    return this.#ask("stat", { path }, options);
  }

  exists(path: string, options: FileOptions = {}): Promise<boolean> {
    return this.#ask("exists", { path }, options);
  }

  /** A `depth` of 1, the default, gives only the folder's own entries. */
  list(path: string, options: With<{ depth: number }> = {}): Promise<Entry[]> {
    return this.#ask("list", { path }, options, ["depth"]);
  }

  /** Also makes its parents. */
  async makeDir(path: string, options: FileOptions = {}): Promise<void> {
    await this.#send("makeDir", { path }, options);
  }

  async rename(path: string, destination: string, options: FileOptions = {}): Promise<void> {
    await this.#send("rename", { path, destination }, options);
  }

  async remove(path: string, options: With<{ recursive: boolean }> = {}): Promise<void> {
    await this.#send("remove", { path }, options, ["recursive"]);
  }

  async chmod(path: string, mode: number, options: FileOptions = {}): Promise<void> {
    await this.#send("chmod", { path, mode }, options);
  }

  /** Makes `path` a link to `target`. */
  async symlink(path: string, target: string, options: FileOptions = {}): Promise<void> {
    await this.#send("symlink", { path, target }, options);
  }

  /** The lines under `path` that have the text, up to `maxMatches`. Default: 1000. */
  findText(
    path: string,
    text: string,
    options: With<{ maxMatches: number }> = {},
  ): Promise<TextMatch[]> {
    return this.#ask("findText", { path, text }, options, ["maxMatches"]);
  }

  /** The paths under `path` whose names match a glob. */
  findNames(path: string, pattern: string, options: FileOptions = {}): Promise<string[]> {
    return this.#ask("findNames", { path, pattern }, options);
  }

  /** Replaces each occurrence in one file. */
  async replaceText(
    path: string,
    old: string,
    text: string,
    options: FileOptions = {},
  ): Promise<void> {
    await this.#send("replaceText", { path, old, new: text }, options);
  }

  /** Copies a file or a tree of this machine into the sandbox. */
  copyIn(hostPath: string, path: string, options: CopyOptions = {}): Promise<Copied> {
    return this.#ask("copyIn", { hostPath, path }, options, ["exclude"]);
  }

  /** Copies a file or a tree of the sandbox to this machine. */
  copyOut(path: string, hostPath: string, options: CopyOptions = {}): Promise<Copied> {
    return this.#ask("copyOut", { path, hostPath }, options, ["exclude"]);
  }

  async #send<T, Options extends FileOptions>(
    name: string,
    fields: object,
    options: Options,
    names: (keyof Options)[] = [],
    content?: Buffer,
  ): Promise<Made<T>> {
    const { user, ...given } = known(options, "user", ...names);
    const files = { user, operation: { [name]: { ...fields, ...given } } };
    return this.#sandbox.send({ files }, options, { content });
  }

  async #ask<T, Options extends FileOptions>(
    name: string,
    fields: object,
    options: Options,
    names: (keyof Options)[] = [],
  ): Promise<T> {
    return (await this.#send<T, Options>(name, fields, options, names))[0];
  }
}
