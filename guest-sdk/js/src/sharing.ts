import * as wit from "sandplug:host/sharing@0.1.1";

import { configured, type Handle } from "./handle.ts";
import { MAX_U16, array, duration, refuseUnknown, whole } from "./options.ts";

/** A URL that carries its own credential. */
export interface SignedUrl {
  /** The URL. */
  url: string;
  /** When it stops working. */
  expiresAt: Date;
}

/** A bearer token for the provider's own API in one sandbox. */
export interface AccessToken {
  /** The token. */
  token: string;
  /** The base of that API. */
  url: string;
  /** When it stops working. */
  expiresAt: Date;
}

/** Settings for a credential. */
export interface ShareOptions {
  /** How long it works. The most is `sharing.max-lifetime`. */
  lifetimeSeconds: number;
}

/** What a token allows: by default nothing, and never more than the plugin may do itself. */
export interface TokenOptions extends ShareOptions {
  /** Commands and terminals. Needs `processes` and `terminals`. */
  processes?: boolean | undefined;
  /** Reading and writing every file. Needs `files.read` and `files.write` for `/`. */
  files?: boolean | undefined;
  /** Reaching these private ports. Needs `ports`. */
  ports?: readonly number[] | undefined;
}

/**
 * Credentials for a sandbox. Needs `sharing`.
 *
 * Each works for whoever holds it, past the policy and the audit trail.
 */
export class Sharing {
  readonly #sandbox: Handle<wit.Sandbox>;

  /** @internal */
  constructor(sandbox: Handle<wit.Sandbox>) {
    this.#sandbox = sandbox;
  }

  /** Where to `GET` a file. Needs `sharing.files`, and `files.read` for the path. */
  downloadUrl(path: string, options: ShareOptions): SignedUrl {
    return dated(this.#sandbox.use((it) => wit.downloadUrl(it, path, lifetime(options))));
  }

  /**
   * Where to `POST` a file, as a multipart form with one part, named `file`.
   *
   * Needs `sharing.files`, and `files.write` for the path.
   */
  uploadUrl(path: string, options: ShareOptions): SignedUrl {
    return dated(this.#sandbox.use((it) => wit.uploadUrl(it, path, lifetime(options))));
  }

  /** Reaches a port with no headers, as a browser needs. Needs `sharing.ports` and `ports`. */
  portUrl(port: number, options: ShareOptions): SignedUrl {
    whole("port", port, MAX_U16);
    return dated(this.#sandbox.use((it) => wit.signedPortUrl(it, port, lifetime(options))));
  }

  /** Retires every URL so far. The provider may take half a minute to refuse them. */
  revokeUrls(): void {
    this.#sandbox.use((it) => wit.revokeUrls(it));
  }

  /** Makes a token, which cannot be revoked. Needs `sharing.tokens`. */
  createToken(options: TokenOptions): AccessToken {
    return dated(this.#sandbox.use((it) => wit.createToken(it, toWit(options))));
  }
}

function toWit({ processes, files, ports = [], ...share }: TokenOptions): wit.TokenOptions {
  return configured(new wit.TokenOptions(lifetime(share)), (it) => {
    if (processes) it.allowProcesses();
    if (files) it.allowFiles();
    for (const port of array("ports", ports)) it.allowPort(whole("ports", port, MAX_U16));
  });
}

function lifetime({ lifetimeSeconds, ...unknown }: ShareOptions): number {
  refuseUnknown(unknown);
  return duration("lifetimeSeconds", lifetimeSeconds);
}

function dated<T extends wit.SignedUrl>({
  expiresAtMillis,
  ...credential
}: T): Omit<T, "expiresAtMillis"> & { expiresAt: Date } {
  return { ...credential, expiresAt: new Date(Number(expiresAtMillis)) };
}
