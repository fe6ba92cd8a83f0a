// What can go wrong.

/** The broad class of a failure. */
export type Kind =
  | "invalid"
  | "denied"
  | "not-found"
  | "conflict"
  | "unsupported"
  | "limit"
  | "timeout"
  | "cancelled"
  | "gone"
  | "unavailable"
  | "unauthenticated"
  | "failed";

/** Any failure. Throw one in a host function to choose what the plugin sees. */
export class SandplugError extends Error {
  readonly kind: Kind;
  /** The exact cause, such as `policy.files.write`. */
  readonly code: string;
  /** Whether the plugin lost its state and its sandboxes. */
  readonly wasReset: boolean;

  constructor(message: string, options: { kind?: Kind; code?: string; wasReset?: boolean } = {}) {
    super(message);
    this.name = new.target.name;
    this.kind = options.kind ?? "failed";
    this.code = options.code ?? "function.failed";
    this.wasReset = options.wasReset ?? false;
  }
}

/** A plugin file, a policy or a setting cannot be used, or the instance is closed. */
export class UsageError extends SandplugError {}
/** There is no such tool, or the input does not fit its schema. Nothing ran. */
export class InputError extends UsageError {}
/** The tool returned a failure: its own, or one that the host gave it. */
export class ToolError extends SandplugError {}
/** The policy or the approver refused what the tool tried. */
export class DeniedError extends ToolError {}
/** The call outlasted `limits.call-time`. */
export class DeadlineError extends SandplugError {}
/** The call was ended by its signal, or by closing the instance. */
export class CancelledError extends SandplugError {}
/** The plugin crashed, or broke a limit. The next call starts from fresh state. */
export class TrapError extends SandplugError {}
/** The provider failed, in what you asked of it or in cleaning up. */
export class ProviderError extends SandplugError {}

const CLASSES = {
  UsageError,
  InputError,
  ToolError,
  DeniedError,
  DeadlineError,
  CancelledError,
  TrapError,
  ProviderError,
};

interface Failure {
  kind: Kind;
  code: string;
  message: string;
}

/** @internal */
export function decode(json: string): SandplugError {
  const fault = JSON.parse(json) as Failure & { class: keyof typeof CLASSES; reset: boolean };
  return new CLASSES[fault.class](fault.message, { ...fault, wasReset: fault.reset });
}

/** @internal */
export function encode(error: unknown): Failure {
  const { kind, code, message } =
    error instanceof SandplugError ? error : new SandplugError(String(error));
  return { kind, code, message };
}

/** @internal A misspelt option must not pass for an absent one. */
export function refuseOthers(rest: object): void {
  for (const name of Object.keys(rest)) {
    throw new UsageError(`there is no option \`${name}\``, {
      kind: "invalid",
      code: "setting.invalid",
    });
  }
}

/** A function, a signal or a string has no keys that we know, and so would pass for no options. */
export function requireOptions(options: unknown, example: string): void {
  if (typeof options !== "object" || options instanceof AbortSignal) {
    throw new TypeError(`give an object, such as ${example}`);
  }
}
