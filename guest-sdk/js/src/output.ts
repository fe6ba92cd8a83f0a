import type * as wit from "sandplug:host/processes@0.1.1";

import { concat } from "./bytes.ts";

/** How a process ended. A non-zero code is a result, not a failure. */
export interface ExitStatus {
  /** Whether it exited with 0. */
  readonly ok: boolean;
  /** `null` if it was killed. */
  readonly exitCode: number | null;
  /** The Linux number of the signal that killed it, if known. */
  readonly signal: number | null;
  /** Whether its timeout killed it. */
  readonly timedOut: boolean;
}

/** How a process ended, and what it wrote. */
export interface Output extends ExitStatus {
  /** Standard output, or all of a terminal's output, with U+FFFD for what is not UTF-8. */
  readonly stdout: string;
  /** Standard error, likewise. */
  readonly stderr: string;
  /** Standard output, exactly. */
  readonly stdoutBytes: Uint8Array;
  /** Standard error, exactly. */
  readonly stderrBytes: Uint8Array;
  /** How much output there was no room to keep. */
  readonly droppedBytes: number;
  /** Whether the connection broke on the way, so that an unknown amount may be missing. */
  readonly interrupted: boolean;
}

export function toStatus({ code, signal, timedOut }: wit.ExitStatus): ExitStatus {
  return { ok: code === 0, exitCode: code ?? null, signal: signal ?? null, timedOut };
}

export function toOutput({
  status,
  stdout,
  stderr,
  droppedBytes,
  interrupted,
}: wit.Output): Output {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const text: { stdout?: string; stderr?: string } = {};
  return {
    ...toStatus(status),
    get stdout() {
      return (text.stdout ??= decoder.decode(stdout));
    },
    get stderr() {
      return (text.stderr ??= decoder.decode(stderr));
    },
    stdoutBytes: stdout,
    stderrBytes: stderr,
    droppedBytes: Number(droppedBytes),
    interrupted,
  };
}

/** The last bytes of a stream. */
export class Tail {
  #chunks: Uint8Array[] = [];
  #held = 0;
  #seen = 0;

  constructor(private readonly capacity: number) {}

  push(bytes: Uint8Array): void {
    this.#chunks.push(bytes);
    this.#held += bytes.length;
    this.#seen += bytes.length;
    // Trimming only at twice the capacity keeps the copying linear.
    if (this.#held > 2 * this.capacity) {
      this.#chunks = [this.#end()];
      this.#held = this.capacity;
    }
  }

  /** What is kept, never starting at a cut inside a character, and how many bytes came before. */
  take(): { kept: Uint8Array; dropped: bigint } {
    let kept = this.#end();
    const continuesCharacter = (): boolean => ((kept[0] ?? 0) & 0xc0) === 0x80;
    for (let cut = 0; cut < 3 && kept.length < this.#seen && continuesCharacter(); cut++) {
      kept = kept.subarray(1);
    }
    const dropped = BigInt(this.#seen - kept.length);
    this.#chunks = [];
    this.#held = this.#seen = 0;
    return { kept, dropped };
  }

  #end(): Uint8Array {
    return concat(this.#chunks).slice(Math.max(0, this.#held - this.capacity));
  }
}
