import type * as wit from "sandplug:host/processes@0.1.1";
import { resize } from "sandplug:host/terminals@0.1.1";

import { CHUNK_BYTES, chunksOf, concat, linesOf, type Data } from "./bytes.ts";
import { Failure } from "./failure.ts";
import { Handle } from "./handle.ts";
import { MAX_U16, MAX_U32, refuseUnknown, whole } from "./options.ts";
import { Tail, toOutput, toStatus, type ExitStatus, type Output } from "./output.ts";
import { stderr, stdout } from "./reporting.ts";
import { subscribe, waitMillis, type Waitable, type WaitOptions } from "./waiting.ts";

/** A signal for a process and its children. */
export type Signal = wit.Signal;

/** A running process. */
export type ProcessInfo = wit.ProcessInfo;

/** The next thing that a process did. A chunk can end in the middle of a character. */
export type ProcessEvent =
  | { type: "stdout" | "stderr"; bytes: Uint8Array }
  | { type: "dropped"; count: number }
  | { type: "interrupted" }
  | { type: "exited"; status: ExitStatus };

/**
 * A connection to a process or a terminal. Iterating gives its events, up to its exit.
 *
 * It is released once its output has been read to the end. Disposing of it sooner
 * detaches, and leaves the process running.
 */
export class Process implements Disposable, Iterable<ProcessEvent>, Waitable {
  /** An opaque id, for `attach`. */
  readonly id: string;
  /** For `waitAny`: ready once it has ended. The process itself is ready when it has an event. */
  readonly exit: Waitable = { [subscribe]: () => this.#handle.ifOpen((it) => it.subscribeExit()) };

  readonly #handle: Handle<wit.Process>;
  readonly #unreadStderr = new Tail(CHUNK_BYTES);
  readonly #lines = linesOf(this.chunks());
  #ended: wit.ExitStatus | undefined;

  /** @internal */
  constructor(open: () => wit.Process) {
    this.#handle = new Handle(open);
    this.id = this.#handle.use((it) => it.id());
  }

  /** Returns the next event, or nothing after the timeout. The exit repeats for ever. */
  read({ maxBytes = CHUNK_BYTES, ...wait }: WaitOptions & { maxBytes?: number } = {}):
    ProcessEvent | undefined {
    const event = this.#read(whole("maxBytes", maxBytes), waitMillis(wait));
    return event && toEvent(event);
  }

  *[Symbol.iterator](): Generator<ProcessEvent, void> {
    for (;;) {
      const event = this.#next();
      yield toEvent(event);
      if (event.tag === "exited") return;
    }
  }

  /**
   * Its stdout as it comes. Throws `process.output-lost` where some is missing.
   *
   * The last MiB of stderr is set aside for {@link finish}.
   */
  *chunks(): Generator<Uint8Array, void> {
    const lost = "process.output-lost";
    for (let event; (event = this.#next()).tag !== "exited";) {
      if (event.tag === "stdout") yield event.val;
      else if (event.tag === "stderr") this.#unreadStderr.push(event.val);
      else if (event.tag === "dropped")
        throw new Failure("limit", lost, "output was dropped; read it sooner");
      else
        throw new Failure("unavailable", lost, "the connection broke, and output may be missing");
    }
  }

  /**
   * Waits for the next line of stdout, and returns it with its ending, or nothing at the end.
   *
   * It reads ahead, so keep to lines from then on.
   */
  readLine(): string | undefined {
    return this.#lines.next().value ?? undefined;
  }

  /** The lines that {@link readLine} would give. */
  *lines(): Generator<string, void> {
    for (let line; (line = this.readLine()) !== undefined;) yield line;
  }

  /** Sends input. Waits while the process is not reading. */
  write(data: Data): void {
    for (const chunk of chunksOf(data)) this.#handle.use((it) => it.write(chunk));
  }

  /** Ends its input. A terminal has no such thing: send it byte 4. */
  closeStdin(): void {
    if (!this.#ended) this.#handle.use((it) => it.closeStdin());
  }

  /** Changes the size of its terminal, and tells the program. */
  resize({ rows, cols, ...unknown }: { rows: number; cols: number }): void {
    refuseUnknown(unknown);
    this.#handle.use((it) =>
      resize(it, whole("rows", rows, MAX_U16), whole("cols", cols, MAX_U16)),
    );
  }

  /** Signals it and its children. Succeeds if it has already ended. */
  kill(signal: Signal = "kill"): void {
    if (!this.#ended) this.#handle.use((it) => it.sendSignal(signal));
  }

  /** Waits for the end, and leaves the output to be read. Gives nothing after a timeout. */
  wait(): ExitStatus;
  wait(options: WaitOptions): ExitStatus | undefined;
  wait(options: WaitOptions = {}): ExitStatus | undefined {
    const status = this.#ended ?? this.#handle.use((it) => it.wait(waitMillis(options)));
    return status && toStatus(status);
  }

  /** Waits for the end, and returns the output that has not been read. An open stdin stays open. */
  finish(): Output {
    const none = new Uint8Array();
    const rest = this.#ended
      ? { status: this.#ended, stdout: none, stderr: none, droppedBytes: 0n, interrupted: false }
      : this.#handle.use((it) => it.finish());
    this.#end(rest.status);
    const { kept, dropped } = this.#unreadStderr.take();
    return toOutput({
      ...rest,
      stderr: concat([kept, rest.stderr]),
      droppedBytes: rest.droppedBytes + dropped,
    });
  }

  /**
   * Waits for the end while showing the output live, as the plugin's own stdout and stderr.
   *
   * Returns the last `keepBytes` of each (default: none), since a long job's verdict comes at its end.
   */
  show({ keepBytes = 0, ...unknown }: { keepBytes?: number } = {}): Output {
    refuseUnknown(unknown);
    whole("keepBytes", keepBytes);
    const screens = { stdout, stderr };
    const tails = { stdout: new Tail(keepBytes), stderr: new Tail(keepBytes) };
    let [droppedBytes, interrupted] = [0n, false];
    let event;
    while ((event = this.#next()).tag !== "exited") {
      if (event.tag === "dropped") droppedBytes += event.val;
      else if (event.tag === "interrupted") interrupted = true;
      else {
        screens[event.tag].write(event.val);
        tails[event.tag].push(event.val);
      }
    }
    const [out, err] = [tails.stdout.take(), tails.stderr.take()];
    droppedBytes += out.dropped + err.dropped;
    return toOutput({
      status: event.val,
      stdout: out.kept,
      stderr: err.kept,
      droppedBytes,
      interrupted,
    });
  }

  /** Leaves it running. What it writes until the next `attach` is lost. */
  detach(): void {
    this.#handle.ifOpen((it) => it.detach());
    this.#handle.release();
  }

  [Symbol.dispose](): void {
    this.#handle.release();
  }

  [subscribe](): wit.Waitable | undefined {
    return this.#handle.ifOpen((it) => it.subscribe());
  }

  #next(): wit.ProcessEvent {
    for (;;) {
      const event = this.#read(CHUNK_BYTES, MAX_U32);
      if (event) return event;
    }
  }

  #read(maxBytes: number, millis: number): wit.ProcessEvent | undefined {
    if (this.#ended) return { tag: "exited", val: this.#ended };
    const event = this.#handle.use((it) => it.read(maxBytes, millis));
    if (event?.tag === "exited") this.#end(event.val);
    return event;
  }

  #end(status: wit.ExitStatus): void {
    this.#ended = status;
    this.#handle.release();
  }
}

function toEvent(event: wit.ProcessEvent): ProcessEvent {
  switch (event.tag) {
    case "stdout":
    case "stderr":
      return { type: event.tag, bytes: event.val };
    case "dropped":
      return { type: "dropped", count: Number(event.val) };
    case "interrupted":
      return { type: "interrupted" };
    case "exited":
      return { type: "exited", status: toStatus(event.val) };
  }
}
