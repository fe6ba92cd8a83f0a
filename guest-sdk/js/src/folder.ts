import * as wit from "sandplug:host/folders@0.1.1";

import { MAX_CALL_BYTES, toBytes, toText, type Data } from "./bytes.ts";
import { host } from "./failure.ts";
import { toEntry, withFilesystem, type Entry, type Files } from "./files.ts";
import { configured } from "./handle.ts";
import { array, refuseUnknown } from "./options.ts";

/** Settings for copying a tree. */
export interface CopyOptions {
  /** Leaves out what these `.gitignore`-style patterns match, such as `target/`. */
  exclude?: readonly string[] | undefined;
}

/** What a copy moved. */
export interface Copied {
  /** The number of files and links. */
  files: number;
  /** The size of the files together. */
  bytes: number;
}

/** Settings for copying a repository. */
export interface RepositoryOptions extends CopyOptions {
  /** Also copies what git ignores and does not track. Default: no. */
  includeIgnored?: boolean | undefined;
}

/** What a copy of a repository moved, and what it did not. */
export interface CopiedRepository extends Copied {
  /** The first 100 paths that git ignores and that were left out. A folder's ends in `/`. */
  ignored: string[];
}

/**
 * A folder of the host, granted by name.
 *
 * Paths are relative to the folder, which is `.`, and cannot leave it. Reads and
 * writes move at most 16 MiB; copies have no such limit.
 */
export class Folder {
  private constructor(readonly name: string) {}

  /** Opens a granted folder. */
  static open(name: string): Folder {
    const folder = new Folder(name);
    return folder.#use(() => folder);
  }

  /** Returns a whole file as text. One that is not UTF-8 fails with the code `file.not-text`. */
  read(path: string): string {
    return toText(path, this.readBytes(path));
  }

  /** Returns a whole file. */
  readBytes(path: string): Uint8Array {
    return this.#use((it) => it.read(path, MAX_CALL_BYTES));
  }

  /** Creates or replaces a file, and creates its parents. */
  write(path: string, content: Data): void {
    this.#use((it) => it.write(path, toBytes(content)));
  }

  /** Lists a folder's own entries, sorted by name. */
  list(path: string): Entry[] {
    return this.#use((it) => it.listDir(path)).map(toEntry);
  }

  /** Copies a file or a tree into a sandbox, with its modes and links, past the plugin's memory. */
  copyToSandbox(
    source: string,
    files: Files,
    destination: string,
    options: CopyOptions = {},
  ): Copied {
    return this.#copy(files, (it, there) =>
      toCopied(it.copyToSandbox(source, there, destination, toWit(options))),
    );
  }

  /**
   * Like `copyToSandbox`, without what git ignores and does not track. Each `.git` goes in with
   * its history, and without credentials, hooks or reflogs.
   */
  copyRepositoryToSandbox(
    source: string,
    files: Files,
    destination: string,
    { includeIgnored = false, ...options }: RepositoryOptions = {},
  ): CopiedRepository {
    const { copied, ignored } = this.#copy(files, (it, there) =>
      it.copyRepositoryToSandbox(source, there, destination, toWit(options), includeIgnored),
    );
    return { ...toCopied(copied), ignored };
  }

  /** Copies a file or a tree out of a sandbox. Strips setuid bits, and refuses links that lead out. */
  copyFromSandbox(
    files: Files,
    source: string,
    destination: string,
    options: CopyOptions = {},
  ): Copied {
    return this.#copy(files, (it, there) =>
      toCopied(it.copyFromSandbox(there, source, destination, toWit(options))),
    );
  }

  #copy<T>(files: Files, copy: (folder: wit.Folder, there: wit.Filesystem) => T): T {
    return this.#use((it) => files[withFilesystem]((there) => copy(it, there)));
  }

  #use<T>(call: (folder: wit.Folder) => T): T {
    return host(() => {
      using folder = wit.open(this.name);
      return call(folder);
    });
  }
}

function toCopied({ files, bytes }: wit.Copied): Copied {
  return { files: Number(files), bytes: Number(bytes) };
}

function toWit({ exclude = [], ...unknown }: CopyOptions): wit.CopyOptions {
  refuseUnknown(unknown);
  return configured(new wit.CopyOptions(), (it) => {
    for (const pattern of array("exclude", exclude)) it.exclude(pattern);
  });
}
