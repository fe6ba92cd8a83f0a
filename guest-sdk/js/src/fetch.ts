// The engine's `fetch` speaks `wasi:http`, whose errors say less than the host can.

import { takeFailure } from "sandplug:host/http@0.1.1";

import { fromWit } from "./failure.ts";

const send = globalThis.fetch;

globalThis.fetch = async (input, init) => {
  // The engine would trap on any other scheme, which ends the instance and its sandboxes.
  const { protocol } = new URL(input instanceof Request ? input.url : input);
  if (protocol !== "http:" && protocol !== "https:") {
    throw new TypeError("`fetch` takes only http and https URLs");
  }
  try {
    return await send(input, init);
  } catch (error) {
    const failure = takeFailure();
    throw failure ? fromWit(failure) : error;
  }
};
