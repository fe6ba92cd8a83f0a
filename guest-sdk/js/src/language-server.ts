import * as wit from "sandplug:host/language-servers@0.1.1";

import { Handle } from "./handle.ts";
import { array, whole } from "./options.ts";

/** Something that could be typed. */
export type Completion = wit.Completion;
/** Something that is defined. */
export type Definition = wit.Definition;

/** A running server. `using` ends it. Relative paths start at its root. */
export class LanguageServer implements Disposable {
  readonly #server: Handle<wit.LanguageServer>;

  constructor(sandbox: Handle<wit.Sandbox>, argv: readonly string[], root: string) {
    this.#server = sandbox.use(
      (it) => new Handle(() => wit.startServer(it, array("argv", argv), root)),
    );
  }

  /** Tells it a file's text, or with none what is on disk. `language` is such as `python`. */
  openFile(path: string, language: string, content?: string): void {
    this.#server.use((it) => it.openFile(path, language, content));
  }

  /** Has it go by the file on disk again. */
  closeFile(path: string): void {
    this.#server.use((it) => it.closeFile(path));
  }

  /** What could be typed at a line and a UTF-16 column, both from 0. */
  completions(path: string, line: number, column: number): Completion[] {
    return this.#server.use((it) =>
      it.completions(path, whole("line", line), whole("column", column)),
    );
  }

  /** What a file defines, at any depth. */
  documentSymbols(path: string): Definition[] {
    return this.#server.use((it) => it.documentSymbols(path));
  }

  /** What the project defines under a name like `query`. */
  workspaceSymbols(query: string): Definition[] {
    return this.#server.use((it) => it.workspaceSymbols(query));
  }

  /** Any other request of the protocol. */
  request(method: string, params: unknown = null): unknown {
    return JSON.parse(this.#server.use((it) => it.request(method, JSON.stringify(params))));
  }

  [Symbol.dispose](): void {
    this.#server.release();
  }
}
