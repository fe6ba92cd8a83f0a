import * as wit from "sandplug:host/sessions@0.1.1";

import { Commands, type RunOptions } from "./commands.ts";
import { Failure } from "./failure.ts";
import { configured, type Handle } from "./handle.ts";
import { refuseUnknown } from "./options.ts";
import type { Output } from "./output.ts";
import type { Process } from "./process.ts";

/** Settings for a new session. */
export interface SessionOptions {
  /** Where it starts. Default: `/home/user`. */
  cwd?: string | undefined;
  /** Environment variables, over the sandbox's own. */
  env?: Record<string, string> | undefined;
}

/** A sandbox's shell sessions. Needs `processes`. */
export class Sessions {
  readonly #sandbox: Handle<wit.Sandbox>;

  /** @internal */
  constructor(sandbox: Handle<wit.Sandbox>) {
    this.#sandbox = sandbox;
  }

  /** Opens a new one. */
  create({ cwd, env = {}, ...unknown }: SessionOptions = {}): Session {
    refuseUnknown(unknown);
    const id = this.#sandbox.use((sandbox) => {
      const options = configured(new wit.SessionOptions(), (it) => {
        if (cwd !== undefined) it.setCwd(cwd);
        for (const [name, value] of Object.entries(env)) it.setEnv(name, value);
      });
      return wit.openSession(sandbox, options);
    });
    return this.attach(id);
  }

  /** One that was opened earlier. Its first script shows whether it is still open. */
  attach(id: string): Session {
    return new Session(id, this.#sandbox);
  }
}

/**
 * A bash whose scripts run in turn, and share a working folder, variables and functions.
 * `using` closes it at the end of the block.
 *
 * It lasts through a pause. A stop may end it, and so may `exit` or a script that is killed.
 * Scripts then fail as `session.not-found`.
 */
export class Session implements Disposable {
  /** An opaque id, for `attach`. */
  readonly id: string;
  readonly #sandbox: Handle<wit.Sandbox>;
  readonly #commands: Commands;

  /** @internal */
  constructor(id: string, sandbox: Handle<wit.Sandbox>) {
    this.id = id;
    this.#sandbox = sandbox;
    this.#commands = new Commands(sandbox, id);
  }

  /** Runs a script to its end. A non-zero exit is a result. */
  run(script: string, options: RunOptions = {}): Output {
    return this.#commands.run(script, options);
  }

  /** Starts a script. Later ones wait for its end. */
  start(script: string, options: RunOptions = {}): Process {
    return this.#commands.start(script, options);
  }

  /** Ends it, and kills its running scripts. Succeeds if it, or its sandbox, has ended. */
  close(): void {
    try {
      this.#sandbox.use((it) => wit.closeSession(it, this.id));
    } catch (error) {
      if (!(error instanceof Failure && error.kind === "gone")) throw error;
    }
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
