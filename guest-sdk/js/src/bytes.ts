import { Failure } from "./failure.ts";

/** Bytes, or text to send as UTF-8. */
export type Data = Uint8Array | string;

/** How much of a stream moves in one host call: more is no faster, and costs memory. */
export const CHUNK_BYTES = 1 << 20;

/** The most that one host call moves. */
export const MAX_CALL_BYTES = 16 << 20;

export function toBytes(data: Data): Uint8Array {
  if (typeof data === "string") return new TextEncoder().encode(data);
  if (data instanceof Uint8Array) return data;
  throw new TypeError("expected a string or a Uint8Array");
}

export function toText(name: string, content: Uint8Array, code = "file.not-text"): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(content);
  } catch {
    throw new Failure("invalid", code, `${name} is not UTF-8 text`);
  }
}

export function* chunksOf(data: Data, size = CHUNK_BYTES): Generator<Uint8Array, void> {
  const bytes = toBytes(data);
  for (let start = 0; start < bytes.length; start += size) {
    yield bytes.subarray(start, start + size);
  }
}

export function concat(chunks: readonly Uint8Array[]): Uint8Array {
  const all = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    all.set(chunk, offset);
    offset += chunk.length;
  }
  return all;
}

/** Frees a chunk now. The collector lets about 100 MiB of them pile up first. */
export function discard(chunk: Uint8Array): void {
  (chunk.buffer as ArrayBuffer).transfer(0);
}

/** Uses up a stream's chunks, and gives its lines of text, each with its ending. */
export function* linesOf(chunks: Iterable<Uint8Array>): Generator<string, void> {
  const decoder = new TextDecoder();
  let line = "";
  for (const chunk of chunks) {
    const text = decoder.decode(chunk, { stream: true });
    discard(chunk);
    let start = 0;
    for (let end; (end = text.indexOf("\n", start) + 1); start = end) {
      yield line + text.slice(start, end);
      line = "";
    }
    line += text.slice(start);
  }
  line += decoder.decode();
  if (line) yield line;
}
