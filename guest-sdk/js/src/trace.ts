/** For each line of the bundle that has a source: from which column on it comes from which `file:line`. */
export type SourceLines = Record<string, [column: number, place: string][] | undefined>;

/** The frames of an engine's stack that are in the author's files or dependencies, innermost first. */
export function authorFrames(stack: string, lines: SourceLines): string[] {
  const frames = stack.matchAll(/^(?:async\*)?(.*)@.*\bsource\.js:(\d+):(\d+)$/gm);
  return [...frames].flatMap(([, name, line = "", column]) => {
    const places = lines[line];
    const [, place] = places?.findLast(([start]) => start < Number(column)) ?? places?.[0] ?? [];
    if (place === undefined) return [];
    return name ? `${name} (${place})` : place;
  });
}
