import type { Handle } from "./native.js";
import { request } from "./request.js";

export interface SandboxOptions {
  template?: string;
  env?: Record<string, string>;
  labels?: Record<string, string>;
  lifetimeMs?: number;
}

/** How a command ended. */
export interface CommandResult<Bytes = Buffer> {
  /** Null if a signal ended it. */
  exitCode: number | null;
  timedOut: boolean;
  stdout: Bytes;
  stderr: Bytes;
  droppedBytes: number;
}

const bytes = (base64: string): Buffer => Buffer.from(base64, "base64");

/** A Linux machine. It lives until it is destroyed or expires, and `await using` destroys it. */
export class Sandbox {
  readonly id: string;
  /** @internal */
  readonly handle: Handle;

  /** @internal */
  constructor(id: string, handle: Handle) {
    this.id = id;
    this.handle = handle;
  }

  /** Runs a script, or a program with its arguments. */
  async run(
    command: string | readonly string[],
    { signal, ...rest }: { timeoutMs?: number; signal?: AbortSignal } = {},
  ): Promise<CommandResult> {
    const body = { run: { ...rest, command } };
    const [ran] = await request<CommandResult<string>>(body, [this.handle], {}, signal);
    return { ...ran, stdout: bytes(ran.stdout), stderr: bytes(ran.stderr) };
  }

  /** Reads a file of up to 256 MiB. */
  async read(path: string): Promise<Buffer> {
    const [content] = await request<string>({ read: path }, [this.handle]);
    return bytes(content);
  }

  /** Writes a file, and makes its folders. */
  async write(path: string, content: string | Uint8Array): Promise<void> {
    await request({ write: [path, Buffer.from(content).toString("base64")] }, [this.handle]);
  }

  /** Ends it, with its processes and files. */
  async destroy(): Promise<void> {
    await request("destroy", [this.handle]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }
}
