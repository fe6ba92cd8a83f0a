// The native part, `../src/lib.rs`.

import { createRequire } from "node:module";

/** An object of the host's, a request to cancel, or a question to answer. */
export interface Handle {
  cancel(): void;
  answer(json: string): void;
}

export type Event = [kind: string, json: string, handle: Handle, contents: Buffer[]];

interface Bridge {
  make(request: string, listener: (event: Event) => void): Event;
  begin(
    request: string,
    handles: Handle[],
    content: Buffer | undefined,
    listener: (event: Event) => void,
  ): Handle;
  shutDown(): void;
}

let started: Bridge | undefined;

export function bridge(): Bridge {
  if (!started) {
    const native = createRequire(import.meta.url)("../sandplug.node") as {
      Bridge: new () => Bridge;
    };
    started = new native.Bridge();
    process.on("exit", () => started?.shutDown());
  }
  return started;
}
