import { refuseOthers, requireOptions } from "./errors.js";
import type { Hooks } from "./hooks.js";
import { Instance } from "./instance.js";
import type { Handle } from "./native.js";
import { Policy } from "./policy.js";
import { request } from "./request.js";
import { Sandbox } from "./sandbox.js";

type Schema = Record<string, unknown>;

/** A named function of a plugin, with JSON in and out. */
export interface Tool {
  name: string;
  description: string;
  inputSchema: Schema;
  outputSchema?: Schema;
  /** The input's schema in a form that every model's API takes. A call takes either. */
  portableInputSchema: Schema;
  annotations: Annotations;
}

/** What a tool says of its effects, as in MCP. */
export type Annotations = Partial<
  Record<"readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint", boolean>
>;

/** What an instance starts with. The policy must still grant each folder, secret and function. */
export interface StartOptions extends Hooks {
  /** With the tenant, whose state and kept sandboxes it has. Default: the file's stem. */
  name?: string;
  tenant?: string;
  /** Those that the plugin declares, in `settingsSchema`. */
  settings?: Record<string, unknown>;
  folders?: Record<string, string>;
  /** Sandboxes that it may work in, but not end or change. */
  lend?: Record<string, Sandbox>;
  secrets?: Record<string, string>;
  /** A new file for all that the plugin is told, which `sandplug replay` and `show` read. */
  record?: string;
  /** In bytes. There the recording stops, and `onReport` gets a warning. Default: 4 GiB. */
  maxRecordingSize?: number;
}

/** @internal */
export interface Facts {
  manifest: {
    name: string;
    version: string;
    description: string;
    capabilities: string[];
    tools: {
      name: string;
      description: string;
      input_schema: Schema;
      output_schema?: Schema;
      annotations: Annotations;
    }[];
    settings_schema?: Schema;
  };
  portableSchemas: Schema[];
  digest: string;
  suggestedPolicy: string;
  warnings: string[];
}

/** A compiled component, shared by all of its instances. */
export class Plugin {
  readonly name: string;
  readonly version: string;
  readonly description: string;
  /** What it asks to be granted. */
  readonly capabilities: readonly string[];
  readonly tools: readonly Tool[];
  readonly settingsSchema?: Schema;
  readonly digest: string;
  /** TOML that grants what it asks for, to read and edit. */
  readonly suggestedPolicy: string;
  /** Where granting that protects less than it may seem to. */
  readonly warnings: readonly string[];
  readonly #handle: Handle;

  /** @internal */
  constructor(facts: Facts, handle: Handle) {
    const { manifest, portableSchemas, digest, suggestedPolicy, warnings } = facts;
    this.name = manifest.name;
    this.version = manifest.version;
    this.description = manifest.description;
    this.capabilities = manifest.capabilities;
    this.tools = manifest.tools.map((tool, index) => ({
      name: tool.name,
      description: tool.description,
      inputSchema: tool.input_schema,
      outputSchema: tool.output_schema,
      portableInputSchema: portableSchemas[index] ?? tool.input_schema,
      annotations: tool.annotations,
    }));
    this.settingsSchema = manifest.settings_schema;
    this.digest = digest;
    this.suggestedPolicy = suggestedPolicy;
    this.warnings = warnings;
    this.#handle = handle;
  }

  /** Starts an instance, which gets what is both requested and granted. */
  async start(policy: Policy, options: StartOptions = {}): Promise<Instance> {
    if (!(policy instanceof Policy)) {
      throw new TypeError('give a Policy, such as Policy.fromFile("policy.toml")');
    }
    requireOptions(options, "{ approve }");
    const { functions = {}, approve, onReport, lend = {}, ...plain } = options;
    const { name, tenant, settings, folders, secrets, record, maxRecordingSize, ...rest } = plain;
    refuseOthers(rest);
    requireOptions(settings ?? {}, "settings: { name: value }");
    requireOptions(secrets ?? {}, "secrets: { name: value }");
    if (!Object.values(lend).every((it) => it instanceof Sandbox)) {
      throw new TypeError("`lend` takes Sandbox objects, such as from host.openSandbox(id)");
    }
    const hooks = { functions: { ...functions }, approve, onReport };
    const start = {
      name,
      tenant,
      settings,
      folders,
      secrets: { ...secrets },
      lend: Object.keys(lend),
      functions: Object.keys(functions),
      approve: approve !== undefined,
      record,
      maxRecordingSize,
    };
    const handles = [this.#handle, policy.handle, ...Object.values(lend).map((it) => it.handle)];
    const [, handle] = await request({ start }, handles, hooks);
    return new Instance(this, handle, hooks);
  }
}
