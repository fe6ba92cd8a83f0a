import type * as wit from "sandplug:host/failures@0.1.1";

/** What a caller can do about a failure. This list never grows; `code` does. */
export type FailureKind = wit.FailureKind;

/**
 * Why a host call failed, or why a tool does.
 *
 * Its kind and code reach the embedder, also when it is the `cause` of another error.
 * Anything else that a tool throws has the kind `failed` and the code `tool.failed`.
 */
export class Failure extends Error {
  override readonly name = "Failure";

  /**
   * @param kind The broad class.
   * @param code The exact cause, from an open set: `policy.files.write`, `sandbox.gone`.
   * @param message What happened and what to do next.
   */
  constructor(
    readonly kind: FailureKind,
    readonly code: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function fromWit({ kind, code, message }: wit.Failure): Failure {
  return new Failure(kind, code, message);
}

/** Calls the host, whose bindings throw a failure as the `payload` of an error. */
export function host<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { payload } = error as { payload?: wit.Failure };
    throw payload ? fromWit(payload) : error;
  }
}
