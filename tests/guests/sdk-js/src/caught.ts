import { Failure } from "@sandplug/guest";

/** The failure that `job` throws, if any. */
export function caught(job: () => unknown): Failure | undefined {
  try {
    job();
    return undefined;
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
}

export function code(job: () => unknown): string | null {
  return caught(job)?.code ?? null;
}
