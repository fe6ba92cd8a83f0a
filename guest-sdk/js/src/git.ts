import * as wit from "sandplug:host/git@0.1.1";

import { configured, type Handle } from "./handle.ts";
import { array, duration, refuseUnknown, whole } from "./options.ts";

/** One file that differs: `staged` from `HEAD`, and `unstaged` from the index. */
export type FileStatus = wit.FileStatus;

/** Which file a setting is in. */
export type ConfigScope = wit.ConfigScope;

/** A repository's branch and changes. */
export interface GitStatus extends wit.GitStatus {
  /** Whether a merge has left any file unresolved. */
  hasConflicts: boolean;
}

/** One commit. */
export interface Commit extends Omit<wit.Commit, "authoredAtMillis"> {
  /** When it was written. */
  authoredAt: Date;
}

/** Settings for a clone, a fetch, a pull or a push. */
export interface TransferOptions {
  /** Default: the branch's upstream if no branch is named, else `origin`. */
  remote?: string | undefined;
  /** Default: the remote's own for a clone, all for a fetch, else the current one. */
  branch?: string | undefined;
  /** Fetches only this many of the newest commits. */
  depth?: number | undefined;
  /** Has the branch follow the remote's from now on. */
  setUpstream?: boolean | undefined;
  /** The name of the secret to log in with. A refusal is `git.authentication`. */
  secret?: string | undefined;
  /** Kills git after this long, as `git.timeout`. */
  timeoutMs?: number | undefined;
}

type Files = readonly string[];

/**
 * A repository. Needs `processes`.
 *
 * Its files are named from its top, and no name is taken for an option or a pattern.
 */
export class Git {
  readonly #sandbox: Handle<wit.Sandbox>;
  readonly #path: string;

  /** @internal */
  constructor(sandbox: Handle<wit.Sandbox>, path: string) {
    this.#sandbox = sandbox;
    this.#path = path;
  }

  #call<A extends unknown[], R>(
    operation: (sandbox: wit.Sandbox, path: string, ...args: A) => R,
    ...args: A
  ): R {
    return this.#sandbox.use((it) => operation(it, this.#path, ...args));
  }

  /** Makes the folder a repository. */
  init(options: { initialBranch?: string; bare?: boolean } = {}): void {
    const { initialBranch, bare = false, ...unknown } = options;
    refuseUnknown(unknown);
    this.#call(wit.init, initialBranch, bare);
  }

  /** Clones into the folder, which must be missing or empty. */
  clone(url: string, options: TransferOptions = {}): void {
    this.#call(wit.clone, url, toWit(options));
  }

  /** Brings in a remote's commits, and changes no file. */
  fetch(options: TransferOptions = {}): void {
    this.#call(wit.fetch, toWit(options));
  }

  /** Fetches and merges. It may fail as `git.no-upstream` or `git.conflict`. */
  pull(options: TransferOptions = {}): void {
    this.#call(wit.pull, toWit(options));
  }

  /** Sends a branch, never by force. It may fail as `git.no-upstream` or `git.rejected`. */
  push(options: TransferOptions = {}): void {
    this.#call(wit.push, toWit(options));
  }

  /** Lists its remotes. */
  remotes(): wit.Remote[] {
    return this.#call(wit.listRemotes);
  }

  /** Adds a remote. One that exists needs `overwrite`. */
  addRemote(name: string, url: string, options: { overwrite?: boolean } = {}): void {
    const { overwrite = false, ...unknown } = options;
    refuseUnknown(unknown);
    this.#call(wit.addRemote, name, url, overwrite);
  }

  /** Describes its branch and every change. */
  status(): GitStatus {
    const status = this.#call(wit.status);
    return { ...status, hasConflicts: status.files.some((it) => it.unstaged === "conflicted") };
  }

  /** Lists its branches. */
  branches(): wit.Branches {
    return this.#call(wit.listBranches);
  }

  /** Creates a branch at `start`, by default `HEAD`, and checks it out. */
  createBranch(name: string, start?: string): void {
    this.#call(wit.createBranch, name, start);
  }

  /** Checks out a branch. It never overwrites a change. */
  checkout(branch: string): void {
    this.#call(wit.checkout, branch);
  }

  /** Deletes a branch. One that is not merged needs `force`. */
  deleteBranch(name: string, { force = false, ...unknown }: { force?: boolean } = {}): void {
    refuseUnknown(unknown);
    this.#call(wit.deleteBranch, name, force);
  }

  /** Stages files and folders, by default all. */
  add(files: Files = ["."]): void {
    this.#call(wit.add, array("files", files));
  }

  /** Commits what is staged, as `author` or the configured user, and returns its id. */
  commit(message: string, options: { author?: wit.Person; allowEmpty?: boolean } = {}): string {
    const { author, allowEmpty = false, ...unknown } = options;
    refuseUnknown(unknown);
    return this.#call(wit.createCommit, message, author, allowEmpty);
  }

  /** Moves the current branch to `target`, by default `HEAD`. */
  reset(mode: wit.ResetMode = "mixed", target?: string): void {
    this.#call(wit.reset, mode, target);
  }

  /** Discards changes or, if `staged`, unstages them. `worktree` then does both. */
  restore(
    files: Files,
    options: { staged?: boolean; worktree?: boolean; source?: string } = {},
  ): void {
    const { staged = false, worktree = !staged, source, ...unknown } = options;
    refuseUnknown(unknown);
    this.#call(wit.restore, array("files", files), staged, worktree, source);
  }

  /** A patch of the files against the index, of the index against `HEAD`, or against `base`. */
  diff(options: { staged?: boolean; base?: string; files?: Files } = {}): Uint8Array {
    const { staged = false, base, files = [], ...unknown } = options;
    refuseUnknown(unknown);
    return this.#call(wit.diff, staged, base, array("files", files));
  }

  /** The newest commits, by default 100, of a revision or a range that change these files, or any. */
  log(options: { revision?: string; limit?: number; files?: Files } = {}): Commit[] {
    const { revision, limit = 100, files = [], ...unknown } = options;
    refuseUnknown(unknown);
    const commits = this.#call(wit.log, revision, whole("limit", limit), array("files", files));
    return commits.map(({ authoredAtMillis, ...commit }) => ({
      ...commit,
      authoredAt: new Date(Number(authoredAtMillis)),
    }));
  }

  /** A setting in one scope or, with none, the one in force. */
  getConfig(key: string, scope?: ConfigScope): string | undefined {
    return this.#call(wit.getConfig, key, scope);
  }

  /** Changes a setting. */
  setConfig(key: string, value: string, scope: ConfigScope = "local"): void {
    this.#call(wit.setConfig, key, value, scope);
  }

  /** Sets who commits. */
  setUser(user: wit.Person, scope: ConfigScope = "local"): void {
    this.#call(wit.setUser, user, scope);
  }

  /** Writes a secret to the sandbox's disk, for every later git there. Needs its `git.store`. */
  storeCredential(secret: string): void {
    this.#sandbox.use((it) => wit.storeCredential(it, secret));
  }
}

function toWit(options: TransferOptions): wit.TransferOptions {
  const { remote, branch, depth, setUpstream = false, secret, timeoutMs, ...unknown } = options;
  refuseUnknown(unknown);
  return configured(new wit.TransferOptions(), (it) => {
    if (remote !== undefined) it.setRemote(remote);
    if (branch !== undefined) it.setBranch(branch);
    if (depth !== undefined) it.setDepth(whole("depth", depth));
    if (secret !== undefined) it.setSecret(secret);
    if (timeoutMs !== undefined) it.setTimeoutMillis(duration("timeoutMs", timeoutMs));
    it.setUpstream(setUpstream);
  });
}
