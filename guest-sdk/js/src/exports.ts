// The component's exports. Only the entry module that the build generates imports this.

import "./globals.ts";

import type * as wit from "sandplug:host/failures@0.1.1";
import { strictObject } from "zod";

import { Failure } from "./failure.ts";
import type { Plugin, Tool } from "./plugin.ts";
import { jsonSchema, parse } from "./schema.ts";
import { authorFrames, type SourceLines } from "./trace.ts";

/** What the build knows. */
interface Build {
  about: { name: string; version: string; description?: string };
  /** Known only once the bundle is, and so read late. */
  lines: () => SourceLines;
}

type Outcome = { tag: "ok"; val: string } | { tag: "err"; val: wit.Failure };

interface Exports {
  describe(): string;
  call(name: string, input: string): Promise<Outcome>;
}

const NO_INPUT = strictObject({});

export function exportsOf(plugin: Partial<Plugin> | undefined, build: Build): Exports {
  if (!plugin?.tools) {
    throw new TypeError("the entry module must `export default plugin({ capabilities, tools })`");
  }
  const tools = new Map(Object.entries(plugin.tools));
  // Made now, so that a schema with no JSON form fails the build.
  const manifest = JSON.stringify({
    ...build.about,
    capabilities: plugin.capabilities ?? [],
    tools: Array.from(tools, ([name, tool]) => describe(name, tool)),
    settings_schema: plugin.settings && jsonSchema(plugin.settings, "input"),
  });
  return {
    describe: () => manifest,
    async call(name, input) {
      try {
        const tool = tools.get(name);
        if (!tool) throw new Failure("not-found", "tool.unknown", `there is no tool \`${name}\``);
        return { tag: "ok", val: await call(name, tool, input) };
      } catch (error) {
        return { tag: "err", val: toFailure(error, build.lines()) };
      }
    },
  };
}

function describe(name: string, tool: Tool): object {
  const { description, input = NO_INPUT, output, annotations, needs } = tool;
  try {
    const schemas = {
      input_schema: jsonSchema(input, "input"),
      output_schema: output && jsonSchema(output, "output"),
    };
    return { name, description, annotations, needs, ...schemas };
  } catch (cause) {
    throw new TypeError(`a schema of \`${name}\` has no JSON form: ${String(cause)}`, { cause });
  }
}

async function call(name: string, tool: Tool, json: string): Promise<string> {
  const badInput = (issues: string): Error =>
    new Failure("invalid", "tool.input", `bad input for \`${name}\`: ${issues}`);
  const badResult = (issues: string): Error =>
    new TypeError(`the result of \`${name}\` does not fit its schema: ${issues}`);
  const result = await tool.run(await parse(tool.input ?? NO_INPUT, JSON.parse(json), badInput));
  const checked = tool.output ? await parse(tool.output, result, badResult) : result;
  return JSON.stringify(checked) ?? "null";
}

/** Takes the kind and code of the first failure among the causes, and the message of them all. */
function toFailure(thrown: unknown, lines: SourceLines): wit.Failure {
  const chain = causes(thrown);
  const message = chain.map(summary).join(": ");
  const failure = chain.find((error) => error instanceof Failure);
  if (failure) return { kind: failure.kind, code: failure.code, message };
  const origin = chain.findLast((error) => error instanceof Error);
  const frames = authorFrames(origin?.stack ?? "", lines);
  return { kind: "failed", code: "tool.failed", message: [message, ...frames].join("\n    at ") };
}

function causes(thrown: unknown): unknown[] {
  const chain = new Set([thrown]);
  for (const error of chain) {
    // When `using` fails to clean up after an error, that first error is the one that matters.
    if (isSuppressing(error)) chain.add(error.suppressed);
    else if (error instanceof Error && error.cause !== undefined) chain.add(error.cause);
  }
  return [...chain].filter((error) => !isSuppressing(error));
}

function isSuppressing(error: unknown): error is SuppressedError {
  return error instanceof Error && error.name === "SuppressedError";
}

function summary(error: unknown): string {
  if (error instanceof Error)
    return ["Error", "Failure"].includes(error.name) ? error.message : String(error);
  try {
    return typeof error === "string" ? error : String(JSON.stringify(error));
  } catch {
    return "a value with no JSON form was thrown";
  }
}
