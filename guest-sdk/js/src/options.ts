// Plain JavaScript has no compiler to catch a bad option, and the bindings would wrap a bad number.

import { Failure } from "./failure.ts";

export const MAX_U16 = 2 ** 16 - 1;
export const MAX_U32 = 2 ** 32 - 1;

export function invalid(message: string): Failure {
  return new Failure("invalid", "option.invalid", message);
}

/** Takes what is left of an options object once the known ones have been picked out. */
export function refuseUnknown(rest: Record<string, never>): void {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw invalid(`there is no option \`${name}\` here`);
}

export function whole(name: string, value: number, max = MAX_U32): number {
  if (Number.isInteger(value) && value >= 0 && value <= max) return value;
  throw invalid(`\`${name}\` must be a whole number from 0 to ${max}, not ${value}`);
}

export function array<T>(name: string, value: readonly T[]): T[] {
  if (Array.isArray(value)) return value as T[];
  throw invalid(`\`${name}\` must be an array`);
}

/** Rounds up, so that a short time does not become none, and stops at the most that the host takes. */
export function duration(name: string, value: number): number {
  if (value >= 0) return Math.min(Math.ceil(value), MAX_U32);
  throw invalid(`\`${name}\` must be 0 or more, not ${value}`);
}
