import * as wit from "sandplug:host/sandboxes@0.1.1";

import { host } from "./failure.ts";
import { configured } from "./handle.ts";
import { refuseUnknown, whole } from "./options.ts";

/** What was true of a sandbox when it was asked. */
export interface SandboxInfo {
  /** The id that `Sandbox.open` takes. */
  id: string;
  /** What it was started from. */
  template: string;
  /** From an open set: `running`, `paused`, `stopped`, or the provider's own word. */
  state: string;
  /** Its labels, without the reserved ones. */
  labels: Record<string, string>;
  /** When it was created. */
  createdAt: Date;
  /** When its timeout comes or, if it rests, when the provider will end it, if ever. */
  expiresAt: Date | undefined;
  /** Its processors, where they are capped. */
  cpus: number | undefined;
  /** Its memory, where that is capped. */
  memoryMib: number | undefined;
  /** Its disk, where that is capped. */
  diskMib: number | undefined;
  /** Its region, where the provider has regions. */
  region: string | undefined;
  /** Whether the provider may take its capacity back. */
  spot: boolean;
  /** Whether it has no lasting disk. */
  ephemeral: boolean;
  /** How many GPUs it has. */
  gpus: number;
  /** Their type, if it is known. */
  gpuType: string | undefined;
  /** From an open set: `linux`, `macos`. */
  os: string;
}

/** Which sandboxes to find. */
export interface Filter {
  /** Only those with all of these labels. */
  labels?: Record<string, string> | undefined;
  /** Only those in this state, such as `paused`. */
  state?: string | undefined;
}

/** Which page of them. */
export interface Query extends Filter {
  /** The most on a page, from 1 to 100. Default: 100. */
  limit?: number | undefined;
  /** The `next` of the page before. */
  cursor?: string | undefined;
}

/** Some of the sandboxes that a query matches. */
export interface Page {
  /** Oldest first. */
  sandboxes: SandboxInfo[];
  /** The cursor of the next page, unless this is the last. */
  next: string | undefined;
}

export function search({ labels = {}, state, limit, cursor, ...unknown }: Query): Page {
  refuseUnknown(unknown);
  const query = configured(new wit.Query(), (it) => {
    for (const [name, value] of Object.entries(labels)) it.setLabel(name, value);
    if (state !== undefined) it.setState(state);
    if (limit !== undefined) it.setLimit(whole("limit", limit));
    if (cursor !== undefined) it.setCursor(cursor);
  });
  const { sandboxes, next } = host(() => wit.search(query));
  return { sandboxes: sandboxes.map(toInfo), next };
}

export function list({ labels, state, ...unknown }: Filter): SandboxInfo[] {
  refuseUnknown(unknown);
  const found: SandboxInfo[] = [];
  let cursor: string | undefined;
  do {
    const page = search({ labels, state, cursor });
    found.push(...page.sandboxes);
    cursor = page.next;
  } while (cursor !== undefined);
  return found;
}

export function toInfo(resource: wit.SandboxInfo): SandboxInfo {
  using info = resource;
  const expires = info.expiresAtMillis();
  return {
    id: info.id(),
    template: info.template(),
    state: info.state(),
    labels: Object.fromEntries(info.labels()),
    createdAt: new Date(Number(info.createdAtMillis())),
    expiresAt: expires === undefined ? undefined : new Date(Number(expires)),
    cpus: info.cpus(),
    memoryMib: info.memoryMib(),
    diskMib: info.diskMib(),
    region: info.region(),
    spot: info.spot(),
    ephemeral: info.ephemeral(),
    gpus: info.gpus(),
    gpuType: info.gpuType(),
    os: info.os(),
  };
}
