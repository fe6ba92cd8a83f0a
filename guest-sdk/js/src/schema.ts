import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";

/** A schema that validates and has a JSON Schema: zod's, or any other Standard JSON Schema. */
export type Schema<Input = unknown, Output = Input> = StandardSchemaV1<Input, Output> &
  StandardJSONSchemaV1<Input, Output>;

type JsonSchema = Record<string, unknown>;

const ROOT = "#/$defs/__root";
const HOLD_NAMED_SCHEMAS = ["properties", "patternProperties", "$defs"];
const HOLD_SCHEMAS = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"];

/** The JSON Schema of what `schema` takes or gives, in the form that the host accepts. */
export function jsonSchema(schema: Schema, side: "input" | "output"): JsonSchema {
  const generated = schema["~standard"].jsonSchema[side]({ target: "draft-2020-12" });
  const root = JSON.parse(JSON.stringify(generated)) as JsonSchema;
  delete root.$schema;

  const all = [...within(root)];
  // Closing the members of an intersection would leave nothing that fits them all.
  const members = new Set(all.flatMap((part) => part.allOf));
  for (const part of all) {
    if (side === "input" && part.properties && !members.has(part))
      part.additionalProperties ??= false;
  }

  const recursive = all.filter((part) => part.$ref === "#");
  for (const part of recursive) part.$ref = ROOT;
  if (recursive.length > 0) {
    const { $defs, ...body } = root;
    root.$defs = { ...($defs as JsonSchema | undefined), __root: body };
  }
  return root;
}

/** A schema and all those inside it, but no data that only looks like one, such as a default. */
function* within(schema: unknown): Generator<JsonSchema, void> {
  if (typeof schema !== "object" || schema === null) return;
  const part = schema as JsonSchema;
  yield part;
  const named = HOLD_NAMED_SCHEMAS.flatMap((keyword): unknown[] =>
    Object.values(part[keyword] ?? {}),
  );
  for (const inner of [...named, ...HOLD_SCHEMAS.flatMap((keyword) => part[keyword])]) {
    yield* within(inner);
  }
}

/** The value as `schema` parses it. `refuse` makes the error from what is wrong. */
export async function parse(
  schema: Schema,
  value: unknown,
  refuse: (issues: string) => Error,
): Promise<unknown> {
  const result = await schema["~standard"].validate(value);
  if (!result.issues) return result.value;
  const issues = result.issues.map(({ path = [], message }) => {
    const keys = path.map((part) => String(typeof part === "object" ? part.key : part));
    return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
  });
  throw refuse(issues.join("; "));
}
