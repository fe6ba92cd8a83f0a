// The SDK scenario: the tools of sdk-rust, with the same results.

import { plugin } from "@sandplug/guest";

import * as additions from "./additions.ts";
import * as agents from "./agents.ts";
import * as failures from "./failures.ts";
import * as files from "./files.ts";
import * as kept from "./kept.ts";
import * as language from "./language.ts";
import * as lasting from "./lasting.ts";
import * as platform from "./platform.ts";
import * as processes from "./processes.ts";
import * as remainder from "./remainder.ts";
import * as runtime from "./runtime.ts";
import { configured, Settings } from "./settings.ts";
import * as workbench from "./workbench.ts";

export default plugin({
  tools: {
    ...processes,
    ...files,
    ...failures,
    ...runtime,
    ...lasting,
    ...platform,
    ...kept,
    ...agents,
    ...workbench,
    ...remainder,
    ...language,
    ...additions,
    configured,
  },
  settings: Settings,
  capabilities: [
    "sandboxes",
    "processes",
    "terminals",
    "files.read",
    "files.write",
    "folders.read:data",
    "folders.write:data",
    "snapshots",
    "volumes",
    "ports",
    "sharing",
    "kept",
    "state",
    "http",
    "secrets:token",
    "functions",
    "templates",
    "platform",
    "account",
  ],
});
