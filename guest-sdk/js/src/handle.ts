import { Failure, host } from "./failure.ts";

const closed = (): Failure =>
  new Failure("invalid", "handle.closed", "this object was used after it was closed");

/** A resource of the host. Using a bare one after its release would trap; this throws. */
export class Handle<T extends Disposable> {
  #resource: T | undefined;
  readonly #afterwards: () => Failure;

  constructor(open: () => T, afterwards = closed) {
    this.#resource = host(open);
    this.#afterwards = afterwards;
  }

  use<R>(call: (resource: T) => R): R {
    const resource = this.#resource;
    if (!resource) throw this.#afterwards();
    return host(() => call(resource));
  }

  /** Does nothing once it has been released. */
  ifOpen<R>(call: (resource: T) => R): R | undefined {
    return this.#resource && this.use(call);
  }

  release(): void {
    this.#resource?.[Symbol.dispose]();
    this.#resource = undefined;
  }
}

/** Sets up a resource that the host will take over, and releases it if a setting is refused. */
export function configured<T extends Disposable>(resource: T, configure: (resource: T) => void): T {
  try {
    configure(resource);
    return resource;
  } catch (error) {
    resource[Symbol.dispose]();
    throw error;
  }
}
