import * as processes from "sandplug:host/processes@0.1.1";
import * as terminals from "sandplug:host/terminals@0.1.1";

import { toBytes, type Data } from "./bytes.ts";
import { configured, type Handle } from "./handle.ts";
import { MAX_U16, duration, invalid, refuseUnknown, whole } from "./options.ts";
import { toOutput, type Output } from "./output.ts";
import { Process, type ProcessInfo } from "./process.ts";

/** A script for a shell, or a program and the arguments that it gets exactly as they are. */
type Command = string | readonly string[];

/** How to run any command, also a script in a session. */
export interface RunOptions {
  /** Kills the process and its children after this long, attached or not. Default: never. */
  timeoutMs?: number | undefined;
  /** How much unread output the host keeps. Default and ceiling: `limits.output`. */
  maxOutputBytes?: number | undefined;
  /** Has the provider keep its output for `replay` until `forget`. Default: for a while, if at all. */
  retain?: boolean | undefined;
}

/** How to run a command. */
export interface CommandOptions extends RunOptions {
  /** Environment variables, over the sandbox's own. */
  env?: Record<string, string> | undefined;
  /** For each variable, the name of a secret. Needs that secret's `env`. */
  secretEnv?: Record<string, string> | undefined;
  /** The working folder. Default: `/home/user`. */
  cwd?: string | undefined;
  /** Who runs it. Default: `user`. */
  user?: string | undefined;
  /** Sent to stdin, which is then closed. Default: stdin is empty. */
  stdin?: Data | undefined;
  /** Which shell runs the script. Default: `bash`. Only for scripts. */
  shell?: string | undefined;
  /** Whether the shell reads the login profile. Default: no. Only for scripts. */
  login?: boolean | undefined;
}

/** How to start a command. */
export interface StartOptions extends CommandOptions {
  /** Leaves stdin open for `write`, in place of `stdin`. */
  stdinOpen?: boolean | undefined;
}

/** How to start a command on a terminal. */
export interface TerminalOptions extends Omit<CommandOptions, "stdin"> {
  /** Default: 24. */
  rows?: number | undefined;
  /** Default: 80. */
  cols?: number | undefined;
  /** Passes bytes unchanged both ways: no echo, line editing or signal keys. Default: no. */
  raw?: boolean | undefined;
}

/** A sandbox's processes. A string is a shell script; an array is a program and its arguments. */
export class Commands {
  readonly #sandbox: Handle<processes.Sandbox>;
  readonly #session: string | undefined;

  /** @internal */
  constructor(sandbox: Handle<processes.Sandbox>, session?: string) {
    this.#sandbox = sandbox;
    this.#session = session;
  }

  /** Runs a command to its end. A non-zero exit is a result, and background children live on. */
  run(command: Command, options: CommandOptions = {}): Output {
    return toOutput(
      this.#sandbox.use((it) => processes.run(it, toWit(command, options, this.#session))),
    );
  }

  /** Starts a command. It outlives the tool call, unless that is cancelled. */
  start(command: Command, options: StartOptions = {}): Process {
    return new Process(() =>
      this.#sandbox.use((it) => processes.spawn(it, toWit(command, options, this.#session))),
    );
  }

  /** Connects to a running process, for its output from now on. */
  attach(id: string): Process {
    return new Process(() => this.#sandbox.use((it) => processes.attach(it, id)));
  }

  /**
   * Connects to a process, running or ended, for its output from the start.
   *
   * What the provider no longer has is `interrupted`.
   */
  replay(id: string): Process {
    return new Process(() => this.#sandbox.use((it) => processes.replay(it, id)));
  }

  /** Kills a process, and discards its output. Succeeds if there is none. */
  forget(id: string): void {
    this.#sandbox.use((it) => processes.forget(it, id));
  }

  /** The running processes that `run` and `start` started. */
  list(): ProcessInfo[] {
    return this.#sandbox.use(processes.listProcesses);
  }
}

/** A sandbox's terminals. A terminal's input is always open, and all of its output is stdout. */
export class Terminals {
  readonly #sandbox: Handle<processes.Sandbox>;

  /** @internal */
  constructor(sandbox: Handle<processes.Sandbox>) {
    this.#sandbox = sandbox;
  }

  /** Starts a command, by default `bash`, on a new terminal. */
  create(
    command: Command = ["bash"],
    { rows = 24, cols = 80, raw = false, ...options }: TerminalOptions = {},
  ): Process {
    const size = [whole("rows", rows, MAX_U16), whole("cols", cols, MAX_U16)] as const;
    const open = (sandbox: processes.Sandbox): processes.Process => {
      const program = toWit(command, options);
      const terminal = new terminals.TerminalOptions(...size);
      terminal.setRaw(raw);
      return terminals.open(sandbox, program, terminal);
    };
    return new Process(() => this.#sandbox.use(open));
  }

  /** Connects to a running terminal, for its output from now on. */
  attach(id: string): Process {
    return new Process(() => this.#sandbox.use((it) => terminals.attach(it, id)));
  }

  /** The running terminals. */
  list(): ProcessInfo[] {
    return this.#sandbox.use(terminals.listTerminals);
  }
}

function toWit(command: Command, options: StartOptions, session?: string): processes.Command {
  const {
    env = {},
    secretEnv = {},
    cwd,
    user,
    stdin,
    stdinOpen,
    timeoutMs,
    maxOutputBytes,
    shell,
    login,
    retain,
    ...unknown
  } = options;
  refuseUnknown(unknown);
  if (stdinOpen && stdin !== undefined) throw invalid("give `stdin` or `stdinOpen`, not both");
  const bare =
    typeof command === "string"
      ? processes.Command.shell(command)
      : new processes.Command(command[0] ?? "", command.slice(1));
  return configured(bare, (it) => {
    for (const [name, value] of Object.entries(env)) it.setEnv(name, value);
    for (const [name, secret] of Object.entries(secretEnv)) it.setSecretEnv(name, secret);
    if (cwd !== undefined) it.setCwd(cwd);
    if (user !== undefined) it.setUser(user);
    if (stdin !== undefined) it.setStdin(toBytes(stdin));
    if (stdinOpen) it.setStdinOpen();
    if (timeoutMs !== undefined) it.setTimeoutMillis(duration("timeoutMs", timeoutMs));
    if (maxOutputBytes !== undefined) it.setMaxOutputBytes(whole("maxOutputBytes", maxOutputBytes));
    if (shell !== undefined) it.setShell(shell);
    if (login !== undefined) it.setLogin(login);
    if (retain !== undefined) it.setRetain(retain);
    if (session !== undefined) it.setSession(session);
  });
}
