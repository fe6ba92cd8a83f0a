import * as wit from "sandplug:host/desktop@0.1.1";

import type { Handle } from "./handle.ts";
import { array, whole } from "./options.ts";
import type { PortUrl } from "./ports.ts";

/** Pixels from the top left, or a width and a height. */
export type Point = wit.Point;
/** A window that can be seen. */
export type DesktopWindow = wit.Window;

/** A sandbox's screen, mouse and keyboard, which must be started first. Needs `processes`. */
export class Desktop {
  readonly #sandbox: Handle<wit.Sandbox>;

  constructor(sandbox: Handle<wit.Sandbox>) {
    this.#sandbox = sandbox;
  }

  /** Starts it, and returns once it takes input. One that runs must have this size. */
  start(width = 1024, height = 768): void {
    this.#sandbox.use((it) => wit.start(it, whole("width", width), whole("height", height)));
  }

  /** Ends it, with its windows. */
  stop(): void {
    this.#sandbox.use((it) => wit.stop(it));
  }

  /** The whole screen, as a PNG. */
  screenshot(): Uint8Array {
    return this.#sandbox.use((it) => wit.screenshot(it));
  }

  /** Moves the pointer. */
  moveMouse(x: number, y: number): void {
    this.#sandbox.use((it) => wit.moveMouse(it, whole("x", x), whole("y", y)));
  }

  /** Clicks the `left`, `middle` or `right` button there. */
  click(x: number, y: number, button = "left"): void {
    this.#sandbox.use((it) => wit.click(it, whole("x", x), whole("y", y), button));
  }

  /** Clicks the left button there twice. */
  doubleClick(x: number, y: number): void {
    this.#sandbox.use((it) => wit.doubleClick(it, whole("x", x), whole("y", y)));
  }

  /** Presses a button where the pointer is. */
  hold(button = "left"): void {
    this.#sandbox.use((it) => wit.hold(it, button));
  }

  /** Lets it go. */
  release(button = "left"): void {
    this.#sandbox.use((it) => wit.release(it, button));
  }

  /** Drags with the left button. */
  drag(x: number, y: number, toX: number, toY: number): void {
    this.#sandbox.use((it) =>
      wit.drag(it, whole("x", x), whole("y", y), whole("toX", toX), whole("toY", toY)),
    );
  }

  /** Turns the wheel there by up to 1,000 steps: down, or if negative up. */
  scroll(x: number, y: number, steps: number): void {
    this.#sandbox.use((it) =>
      wit.scroll(
        it,
        whole("x", x),
        whole("y", y),
        Math.sign(steps) * whole("steps", Math.abs(steps), 1000),
      ),
    );
  }

  /** Types up to 64 KiB. */
  typeText(content: string): void {
    this.#sandbox.use((it) => wit.typeText(it, content));
  }

  /** Presses a key or a chord, such as `enter` or `ctrl+shift+t`. */
  press(keys: string): void {
    this.#sandbox.use((it) => wit.press(it, keys));
  }

  /** Starts a program on it, and returns at once. */
  launch(argv: readonly string[]): void {
    this.#sandbox.use((it) => wit.launch(it, array("argv", argv)));
  }

  /** Stops serving it to browsers. */
  stopStream(): void {
    this.#sandbox.use((it) => wit.stopStream(it));
  }

  /** The size of its screen, if it is running. */
  size(): Point | undefined {
    return this.#sandbox.use((it) => wit.size(it));
  }

  /** Where the pointer is. */
  pointer(): Point {
    return this.#sandbox.use((it) => wit.pointer(it));
  }

  /** Its windows that have a title. */
  windows(): DesktopWindow[] {
    return this.#sandbox.use((it) => wit.windows(it));
  }

  /** Serves it to browsers, at a URL that holds a password. Needs `ports`. */
  startStream(): PortUrl {
    const { url, headers } = this.#sandbox.use(wit.startStream);
    return { url, headers: Object.fromEntries(headers) };
  }
}
