import * as wit from "sandplug:host/sandboxes@0.1.1";

import { configured } from "./handle.ts";
import { toRules, type NetworkRules } from "./network.ts";
import { duration, invalid, refuseUnknown, whole } from "./options.ts";
import type { Volume } from "./volume.ts";

/** What becomes of a sandbox when a timer runs out. */
export type Expiry = wit.Expiry;

/** What happens to a sandbox that nobody attends to. What is left out stays as it is. */
export interface Timers {
  /** What happens at the end of its lifetime. At first: `destroy`. */
  onTimeout?: Expiry | undefined;
  /** How long it is kept each time that it rests. At first: until `sandboxes.max-lifetime`. */
  retentionSeconds?: number | undefined;
  /** How long it may go unused until `onIdle`. 0 turns that off, as it is at first. */
  idleSeconds?: number | undefined;
  /** Goes with `idleSeconds`. Default: `pause`. */
  onIdle?: Expiry | undefined;
  /** Whether a request resumes it when it is paused. Needs `sandboxes.wake-on-request`. */
  wakeOnRequest?: boolean | undefined;
}

/** Settings for a new sandbox. One that the provider cannot honour fails as `unsupported`. */
export interface SandboxOptions extends Timers {
  /** What to start from. Default: the first of `sandboxes.templates`. */
  template?: string | undefined;
  /** The name of a snapshot to start from, instead of a template. */
  snapshot?: string | undefined;
  /** Environment variables for every command. */
  env?: Record<string, string> | undefined;
  /** For each variable, the name of a secret. Needs that secret's `env`. */
  secretEnv?: Record<string, string> | undefined;
  /** For each host, headers that the provider adds. Needs `platform.header-rules`. */
  headerRules?: Record<string, Record<string, string>> | undefined;
  /** For each name in header rules, a token's audience. Needs `platform.audiences`. */
  identities?: Record<string, string> | undefined;
  /** For each variable, one of `platform.secrets`. */
  platformSecrets?: Record<string, string> | undefined;
  /** One of `platform.proxies`, and the name of a secret that is its `USER:PASSWORD`. */
  proxy?: { url: string; login?: string } | undefined;
  /** More for the vendor's create request. Needs `platform.vendor-options`. */
  vendorOptions?: Record<string, unknown> | undefined;
  /** Labels to find it by. Names that start with `sandplug` are reserved. */
  labels?: Record<string, string> | undefined;
  /** How long it runs until `onTimeout`. Default: `sandboxes.lifetime`. */
  lifetimeSeconds?: number | undefined;
  /** What it may reach. Default: all that the policy allows. */
  network?: NetworkRules | undefined;
  /** Whether the URLs of its ports work without their headers. Needs `ports.public`. */
  publicPorts?: boolean | undefined;
  /** For each path, the volume to mount there, or its name. */
  volumes?: Record<string, Volume | string> | undefined;
  /** Needs `sandboxes.max-cpus`. Default: the template's. */
  cpus?: number | undefined;
  /** Needs `sandboxes.max-memory`. Default: the template's. */
  memoryMib?: number | undefined;
  /** Needs `sandboxes.max-disk`. Default: the template's. */
  diskMib?: number | undefined;
  /** In the provider's word. Needs `sandboxes.regions`. Default: the first of those, if any. */
  region?: string | undefined;
  /** Whether it is on cheaper capacity, which the provider may take back. Default: no. */
  spot?: boolean | undefined;
  /** Whether it has no lasting disk, and so can neither rest nor be forked. Default: no. */
  ephemeral?: boolean | undefined;
  /** Promises that it will never be kept, which makes a local one quicker. Default: no. */
  disposable?: boolean | undefined;
  /** Needs `sandboxes.max-gpus`. Default: none. */
  gpus?: number | undefined;
  /** Goes with `gpus`, in the provider's word. Default: its choice. */
  gpuType?: string | undefined;
  /** Default: `linux`. `macos` needs `sandboxes.macos`. */
  os?: "linux" | "macos" | undefined;
}

export function toSettings({
  template,
  snapshot,
  env = {},
  secretEnv = {},
  headerRules = {},
  identities = {},
  platformSecrets = {},
  proxy,
  vendorOptions = {},
  labels = {},
  lifetimeSeconds,
  network,
  publicPorts,
  volumes = {},
  cpus,
  memoryMib,
  diskMib,
  region,
  spot,
  ephemeral,
  disposable,
  gpus,
  gpuType,
  os,
  ...timers
}: SandboxOptions): wit.SandboxOptions {
  return configured(new wit.SandboxOptions(), (it) => {
    it.setTimers(toTimers(timers));
    if (template !== undefined) it.setTemplate(template);
    if (snapshot !== undefined) it.setSnapshot(snapshot);
    for (const [name, value] of Object.entries(env)) it.setEnv(name, value);
    for (const [name, secret] of Object.entries(secretEnv)) it.setSecretEnv(name, secret);
    for (const [host, headers] of Object.entries(headerRules))
      for (const [name, value] of Object.entries(headers)) it.addHeaderRule(host, name, value);
    for (const [name, audience] of Object.entries(identities)) it.addIdentity(name, audience);
    for (const [name, secret] of Object.entries(platformSecrets)) it.attachSecret(name, secret);
    if (proxy !== undefined) it.setProxy(proxy.url, proxy.login);
    for (const [name, value] of Object.entries(vendorOptions))
      it.setVendorOption(name, JSON.stringify(value));
    for (const [name, value] of Object.entries(labels)) it.setLabel(name, value);
    if (lifetimeSeconds !== undefined)
      it.setLifetimeSeconds(duration("lifetimeSeconds", lifetimeSeconds));
    if (network !== undefined) it.setNetwork(toRules(network));
    if (publicPorts !== undefined) it.setPublicPorts(publicPorts);
    for (const [path, volume] of Object.entries(volumes))
      it.mountVolume(typeof volume === "string" ? volume : volume.name, path);
    if (cpus !== undefined) it.setCpus(whole("cpus", cpus));
    if (memoryMib !== undefined) it.setMemoryMib(whole("memoryMib", memoryMib));
    if (diskMib !== undefined) it.setDiskMib(whole("diskMib", diskMib));
    if (region !== undefined) it.setRegion(region);
    if (spot !== undefined) it.setSpot(spot);
    if (ephemeral !== undefined) it.setEphemeral(ephemeral);
    if (disposable !== undefined) it.setDisposable(disposable);
    if (gpus !== undefined || gpuType !== undefined) it.setGpus(whole("gpus", gpus ?? 0), gpuType);
    if (os !== undefined) it.setOs(os);
  });
}

export function toTimers(timers: Timers): wit.Timers {
  const { onTimeout, retentionSeconds, idleSeconds, onIdle, wakeOnRequest, ...unknown } = timers;
  refuseUnknown(unknown);
  if (onIdle !== undefined && idleSeconds === undefined)
    throw invalid("`onIdle` needs `idleSeconds`");
  return configured(new wit.Timers(), (it) => {
    if (onTimeout !== undefined) it.setOnTimeout(expiry("onTimeout", onTimeout));
    if (retentionSeconds !== undefined)
      it.setRetentionSeconds(duration("retentionSeconds", retentionSeconds));
    if (idleSeconds !== undefined)
      it.setIdle(duration("idleSeconds", idleSeconds), expiry("onIdle", onIdle ?? "pause"));
    if (wakeOnRequest !== undefined) it.setWakeOnRequest(wakeOnRequest);
  });
}

function expiry(name: string, action: Expiry): Expiry {
  if (["destroy", "pause", "stop"].includes(action)) return action;
  throw invalid(`\`${name}\` must be destroy, pause or stop, not ${action}`);
}
