import * as wit from "sandplug:host/functions@0.1.1";

import { host } from "./failure.ts";

/** Calls into the embedder: its model, or its own tools. Needs `functions`. */
export const functions = {
  /** The names of those that the plugin may call, in order. */
  list(): string[] {
    return wit.listFunctions();
  },

  /** Calls one, with JSON in and out. */
  call(name: string, input: unknown = null): unknown {
    return JSON.parse(host(() => wit.callFunction(name, JSON.stringify(input))));
  },
};
