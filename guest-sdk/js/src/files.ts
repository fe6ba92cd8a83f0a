import type * as wit from "sandplug:host/files@0.1.1";

import { MAX_CALL_BYTES, concat, discard, toBytes, toText, type Data } from "./bytes.ts";
import { Failure, fromWit, host } from "./failure.ts";
import { MAX_U32, array, refuseUnknown, whole } from "./options.ts";
import { Reader, Watcher, Writer } from "./streams.ts";

const TOO_LARGE = "file.too-large";

export const withFilesystem = Symbol("withFilesystem");

/** A file, a folder or a link. Links are described, not followed. */
export interface Entry extends Omit<wit.Entry, "size" | "modifiedAtMillis"> {
  /** A file's length in bytes; 0 for anything else. */
  size: number;
  /** When it last changed. */
  modifiedAt: Date;
}

/** A file to write. */
export interface NewFile {
  /** Where it goes. */
  path: string;
  /** All that it holds. */
  content: Data;
  /** Its permission bits. Default: an existing file's, else 0o644. */
  mode?: number | undefined;
}

/** A line that holds the text that was looked for. */
export type TextMatch = wit.TextMatch;

interface ReadOptions {
  /** A larger file fails with the code `file.too-large`. Default: whatever fits in memory. */
  maxBytes?: number | undefined;
}

/** The files of a volume, or of a sandbox, where a relative path or `~/` is under `/home/user`. */
export class Files {
  readonly #connect: () => wit.Filesystem;
  readonly #user: string | undefined;

  /** @internal */
  constructor(connect: () => wit.Filesystem, user?: string) {
    this.#connect = connect;
    this.#user = user;
  }

  /** The same files for another user than `user`, who then owns what is created. */
  as(user: string): Files {
    return new Files(this.#connect, user);
  }

  /** Returns a whole file as text. One that is not UTF-8 fails with the code `file.not-text`. */
  read(path: string, options?: ReadOptions): string {
    return toText(path, this.readBytes(path, options));
  }

  /** Returns a whole file. */
  readBytes(path: string, { maxBytes = MAX_U32, ...unknown }: ReadOptions = {}): Uint8Array {
    refuseUnknown(unknown);
    whole("maxBytes", maxBytes);
    try {
      return this[withFilesystem]((it) => it.read(path, Math.min(maxBytes, MAX_CALL_BYTES)));
    } catch (error) {
      const needsChunks =
        error instanceof Failure && error.code === TOO_LARGE && maxBytes > MAX_CALL_BYTES;
      if (!needsChunks) throw error;
    }
    using reader = this.open(path);
    const chunks: Uint8Array[] = [];
    let size = 0;
    try {
      for (const chunk of reader) {
        chunks.push(chunk);
        size += chunk.length;
        if (size > maxBytes) {
          throw new Failure("limit", TOO_LARGE, `${path}: larger than ${maxBytes} bytes`);
        }
      }
      return concat(chunks);
    } finally {
      chunks.forEach(discard);
    }
  }

  /** Reads several files at once, within 16 MiB in all. Each gives its bytes or its failure. */
  readMany(paths: Iterable<string>): (Uint8Array | Failure)[] {
    const results = this[withFilesystem]((it) => it.readMany([...paths], MAX_CALL_BYTES));
    return results.map((result) => (result.tag === "ok" ? result.val : fromWit(result.val)));
  }

  /** Creates or replaces a file of any size, and creates its parents. */
  write(path: string, content: Data): void {
    const bytes = toBytes(content);
    if (bytes.length <= MAX_CALL_BYTES) {
      this[withFilesystem]((it) => it.write(path, bytes));
      return;
    }
    using writer = this.create(path);
    writer.write(bytes);
    writer.finish();
  }

  /**
   * Writes several files at once, within 16 MiB in all. Each gives its failure, or nothing.
   *
   * If one is denied, none is written.
   */
  writeMany(files: Iterable<NewFile>): (Failure | undefined)[] {
    const all = Array.from(files, ({ path, content, mode, ...unknown }) => {
      refuseUnknown(unknown);
      return {
        path,
        content: toBytes(content),
        ...(mode !== undefined && { mode: whole("mode", mode) }),
      };
    });
    return this[withFilesystem]((it) => it.writeMany(all)).map(toFailure);
  }

  /** Starts to read a file of any size. */
  open(path: string): Reader {
    return new Reader(() => this[withFilesystem]((it) => it.openReader(path)));
  }

  /** Starts to create or replace a file of any size. */
  create(path: string): Writer {
    return new Writer(() => this[withFilesystem]((it) => it.openWriter(path)));
  }

  /** Lists a folder to `depth` levels (default: its own entries), sorted by path. */
  list(path: string, { depth = 1, ...unknown }: { depth?: number } = {}): Entry[] {
    refuseUnknown(unknown);
    return this[withFilesystem]((it) => it.listDir(path, whole("depth", depth))).map(toEntry);
  }

  /** Describes a path. */
  stat(path: string): Entry {
    return toEntry(this[withFilesystem]((it) => it.stat(path)));
  }

  /** Whether {@link stat} would find it. */
  exists(path: string): boolean {
    return this[withFilesystem]((it) => it.exists(path));
  }

  /** Creates a folder and its parents. Succeeds if the folder exists. */
  makeDir(path: string): void {
    this[withFilesystem]((it) => it.makeDir(path));
  }

  /** Moves a path, replacing a file at `destination` and creating its parents. */
  rename(source: string, destination: string): void {
    this[withFilesystem]((it) => it.rename(source, destination));
  }

  /** Removes a path. A folder that is not empty needs `recursive`. */
  remove(path: string, { recursive = false, ...unknown }: { recursive?: boolean } = {}): void {
    refuseUnknown(unknown);
    this[withFilesystem]((it) => it.remove(path, recursive));
  }

  /** Sets the permission bits, such as `0o755`. */
  chmod(path: string, mode: number): void {
    this[withFilesystem]((it) => it.chmod(path, whole("mode", mode)));
  }

  /**
   * The first `limit` lines, and at most 1,000, that hold `text`, in the files under a folder.
   *
   * Links are not followed, and what cannot be read is skipped. Binary files may be skipped too.
   */
  findText(path: string, text: string, options: { limit?: number } = {}): TextMatch[] {
    const { limit = 1000, ...unknown } = options;
    refuseUnknown(unknown);
    return this[withFilesystem]((it) => it.findText(path, text, whole("limit", limit)));
  }

  /** The paths under a folder whose last part fits a pattern with `*` and `?`, sorted. */
  findNames(path: string, pattern: string): string[] {
    return this[withFilesystem]((it) => it.findNames(path, pattern));
  }

  /**
   * Replaces every `oldText` in each file. Each gives its failure, or nothing.
   *
   * Needs `files.read` too. If one is denied, none is changed.
   */
  replaceText(paths: readonly string[], oldText: string, newText: string): (Failure | undefined)[] {
    const all = array("paths", paths);
    return this[withFilesystem]((it) => it.replaceText(all, oldText, newText)).map(toFailure);
  }

  /** Reports the changes to a folder's entries from now on; with `recursive`, at any depth. */
  watch(path: string, { recursive = false, ...unknown }: { recursive?: boolean } = {}): Watcher {
    refuseUnknown(unknown);
    return new Watcher(() => this[withFilesystem]((it) => it.watch(path, recursive)));
  }

  /** @internal A handle lasts for one call, so that there is none for an author to release. */
  [withFilesystem]<T>(call: (filesystem: wit.Filesystem) => T): T {
    return host(() => {
      using filesystem = this.#connect();
      if (this.#user !== undefined) filesystem.setUser(this.#user);
      return call(filesystem);
    });
  }
}

function toFailure(result: wit.Result<void, wit.Failure>): Failure | undefined {
  return result.tag === "ok" ? undefined : fromWit(result.val);
}

export function toEntry({ size, modifiedAtMillis, ...entry }: wit.Entry): Entry {
  return { ...entry, size: Number(size), modifiedAt: new Date(Number(modifiedAtMillis)) };
}
