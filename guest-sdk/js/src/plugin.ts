import { getSettings } from "sandplug:host/settings@0.1.1";

import { Failure } from "./failure.ts";
import { refuseUnknown } from "./options.ts";
import { parse, type Schema } from "./schema.ts";

/** Something that a plugin requests. It gets what is both requested and granted by the policy. */
export type Capability =
  | "sandboxes"
  | "processes"
  | "terminals"
  | "snapshots"
  | "volumes"
  | "ports"
  | "sharing"
  | "kept"
  | "state"
  | "http"
  | "templates"
  | "platform"
  | "account"
  | `${"secrets" | "functions"}${"" | `:${string}`}`
  | `files.${"read" | "write"}`
  | `folders.${"read" | "write"}${"" | `:${string}`}`;

/** A tool's effects, as MCP describes them. */
export interface Annotations {
  readOnlyHint?: boolean;
  destructiveHint?: boolean;
  idempotentHint?: boolean;
  openWorldHint?: boolean;
}

/** A function of a plugin, JSON in and out. */
export interface Tool<Input = unknown, Result = unknown> {
  /** What it does, for a model or a person to read. */
  description: string;
  /** An object's schema. Fields that it does not name are refused. Default: no fields. */
  input?: Schema<unknown, Input>;
  /** The schema that its result is checked against. Default: any JSON. */
  output?: Schema<Result, unknown>;
  /** Hints for MCP clients. */
  annotations?: Annotations;
  /** The capabilities that it cannot work without. */
  needs?: readonly Capability[];
  /** Does the work. It may be `async`. */
  run(this: void, input: NoInfer<Input>): NoInfer<Result> | Promise<NoInfer<Result>>;
}

/** What a plugin's entry module exports by default. */
export interface Plugin {
  /** What it requests. */
  capabilities: readonly Capability[];
  /** Its tools, by name. */
  tools: Record<string, Tool>;
  /** An object's schema, whose fields are what an embedder can set. */
  settings?: Schema | undefined;
}

const HINTS = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

/** Defines a tool, whose types are inferred from its schemas. */
export function tool<Input, Result>(definition: Tool<Input, Result>): Tool<Input, Result> {
  const { description, input, output, annotations, needs = [], run, ...unknown } = definition;
  refuseUnknown(unknown);
  const stray = Object.keys(annotations ?? {}).find((name) => !HINTS.includes(name));
  if (stray) throw new TypeError(`there is no annotation \`${stray}\``);
  if (!Array.isArray(needs)) throw new TypeError("`needs` must be a list of capabilities");
  if (typeof description !== "string" || typeof run !== "function") {
    throw new TypeError("a tool needs a `description` and a `run` function");
  }
  for (const schema of [input, output] as (Partial<Schema> | undefined)[]) {
    if (schema && !schema["~standard"]?.jsonSchema) {
      throw new TypeError(
        "`input` and `output` must be Standard JSON Schemas, such as `z.object({})`",
      );
    }
  }
  return definition;
}

/** Defines a plugin. Its name comes from `sandplug.toml`; its version and description from `package.json`. */
export function plugin({ capabilities, tools, settings, ...unknown }: Plugin): Plugin {
  refuseUnknown(unknown);
  return { capabilities, tools, settings };
}

/** Returns the instance's settings, parsed by the schema that `plugin` was given. */
export async function settings<Settings>(schema: Schema<unknown, Settings>): Promise<Settings> {
  const refuse = (issues: string): Error =>
    new Failure("invalid", "plugin.settings", `bad setting: ${issues}`);
  return (await parse(schema, JSON.parse(getSettings()), refuse)) as Settings;
}
