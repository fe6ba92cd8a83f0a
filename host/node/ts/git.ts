// Git in a sandbox.

import { known, type Abortable, type Target } from "./target.js";

export interface TransferOptions extends Abortable {
  /** Default: `origin`. */
  remote?: string;
  branch?: string;
  depth?: number;
  setUpstream?: boolean;
  timeoutMs?: number;
  /** Offered only to `origin`, such as `https://github.com`, and never stored. */
  login?: { origin: string; username: string; password: string };
}

export type FileChange =
  | "added"
  | "modified"
  | "deleted"
  | "renamed"
  | "copied"
  | "type-changed"
  | "untracked"
  | "conflicted";

export interface GitStatus {
  branch: string | null;
  commit: string | null;
  upstream: string | null;
  ahead: number;
  behind: number;
  files: {
    path: string;
    originalPath: string | null;
    staged: FileChange | null;
    unstaged: FileChange | null;
  }[];
}

export interface Commit {
  id: string;
  parents: string[];
  authorName: string;
  authorEmail: string;
  authoredAt: Date;
  message: string;
}

type With<Options> = Abortable & Partial<Options>;
type Paths = readonly string[];

const TRANSFER = ["remote", "branch", "depth", "setUpstream", "timeoutMs", "login"] as const;

/** The repository in one folder. */
export class Git {
  readonly #target: Target;

  /** @internal */
  constructor(target: Target) {
    this.#target = target;
  }

  async init(options: With<{ branch: string }> = {}): Promise<void> {
    await this.#target.ask("init", {}, options, "branch");
  }

  async clone(url: string, options: TransferOptions = {}): Promise<void> {
    await this.#target.send({ clone: { url, options: known(options, ...TRANSFER) } }, options);
  }

  async fetch(options: TransferOptions = {}): Promise<void> {
    await this.#target.ask("fetch", {}, options, ...TRANSFER);
  }

  async pull(options: TransferOptions = {}): Promise<void> {
    await this.#target.ask("pull", {}, options, ...TRANSFER);
  }

  async push(options: TransferOptions = {}): Promise<void> {
    await this.#target.ask("push", {}, options, ...TRANSFER);
  }

  async addRemote(name: string, url: string, options: Abortable = {}): Promise<void> {
    await this.#target.ask("addRemote", { name, url }, options);
  }

  status(options: Abortable = {}): Promise<GitStatus> {
    return this.#target.ask("status", null, options);
  }

  async add(paths: Paths, options: Abortable = {}): Promise<void> {
    await this.#target.ask("add", { paths }, options);
  }

  /** Gives the commit's id. */
  commit(
    message: string,
    options: With<{ author: [name: string, email: string]; allowEmpty: boolean }> = {},
  ): Promise<string> {
    return this.#target.ask("commit", { message }, options, "author", "allowEmpty");
  }

  async reset(
    mode: "soft" | "mixed" | "hard",
    options: With<{ target: string }> = {},
  ): Promise<void> {
    await this.#target.ask("reset", { mode }, options, "target");
  }

  /** Restores the files, or with `staged` the index. */
  async restore(
    paths: Paths,
    options: With<{ staged: boolean; source: string }> = {},
  ): Promise<void> {
    await this.#target.ask("restore", { paths }, options, "staged", "source");
  }

  /** Gives a patch. */
  async diff(options: With<{ staged: boolean; base: string; paths: Paths }> = {}): Promise<Buffer> {
    const diff = known(options, "staged", "base", "paths");
    const [, , [patch]] = await this.#target.send({ diff }, options);
    return patch ?? Buffer.alloc(0);
  }

  /** The newest come first. */
  log(options: With<{ revision: string; limit: number; paths: Paths }> = {}): Promise<Commit[]> {
    return this.#target.ask("log", {}, options, "revision", "limit", "paths");
  }

  branches(options: Abortable = {}): Promise<string[]> {
    return this.#target.ask("branches", null, options);
  }

  /** Also checks it out. */
  async createBranch(name: string, options: With<{ start: string }> = {}): Promise<void> {
    await this.#target.ask("createBranch", { name }, options, "start");
  }

  async checkout(branch: string, options: Abortable = {}): Promise<void> {
    await this.#target.ask("checkout", { branch }, options);
  }

  async deleteBranch(name: string, options: With<{ force: boolean }> = {}): Promise<void> {
    await this.#target.ask("deleteBranch", { name }, options, "force");
  }

  /** In the repository's own settings. */
  async setConfig(key: string, value: string, options: Abortable = {}): Promise<void> {
    await this.#target.ask("setConfig", { key, value }, options);
  }
}
