import * as wit from "sandplug:host/templates@0.1.1";

import { host } from "./failure.ts";
import { array, MAX_U32, refuseUnknown } from "./options.ts";

/** Settings for a build. */
export interface BuildOptions {
  /** One in use fails as `template.exists`. Default: a random name. */
  name?: string | undefined;
  /** Whether it outlives the instance, until it is deleted. Needs `kept.templates`. */
  kept?: boolean | undefined;
  onLog?: ((text: string) => void) | undefined;
}

/** A base, and steps that start in `/home/user`. Needs `templates`. */
export class Recipe {
  readonly #setters: ((recipe: wit.Recipe) => void)[] = [];

  #add(setter: (recipe: wit.Recipe) => void): this {
    this.#setters.push(setter);
    return this;
  }

  /** Starts from a template that sandboxes may use. Default: the policy's first. */
  template(name: string): this {
    return this.#add((it) => it.setTemplate(name));
  }

  /** Starts from an image in `templates.images`. */
  image(reference: string): this {
    return this.#add((it) => it.setImage(reference));
  }

  /** Replaces the base, the steps and the start script by those of a Dockerfile. */
  dockerfile(content: string): this {
    return this.#add((it) => it.importDockerfile(content));
  }

  /** Logs in to the image's registry with a secret, which needs that secret's `registry`. */
  login(secret: string): this {
    return this.#add((it) => it.setLogin(secret));
  }

  /** The granted host folder that copies read. Its `.dockerignore` holds. */
  context(folder: string): this {
    return this.#add((it) => it.setContext(folder));
  }

  /** Copies a path or a pattern of the context. Of a folder, what it holds is copied. */
  copy(source: string, destination: string): this {
    return this.#add((it) => it.addCopy(source, destination));
  }

  /** Runs a script. */
  run(script: string): this {
    return this.#add((it) => it.addRun(script));
  }

  /** Sets a variable. `$NAME` in its value is that variable's value. */
  env(name: string, value: string): this {
    return this.#add((it) => it.addEnv(name, value));
  }

  /** Changes who runs later steps. They start as `user`. */
  user(name: string): this {
    return this.#add((it) => it.addUser(name));
  }

  /** Changes where later steps run, and creates that folder. */
  workdir(path: string): this {
    return this.#add((it) => it.addWorkdir(path));
  }

  /** Installs packages for all users, with `apt`, `pip`, `npm` or `bun`. */
  install(manager: string, packages: readonly string[]): this {
    return this.#add((it) => it.addInstall(manager, array("packages", packages)));
  }

  /** A script that runs in the background of each sandbox. */
  start(script: string): this {
    return this.#add((it) => it.setStart(script));
  }

  /** A script that must succeed before a sandbox counts as started. */
  ready(script: string): this {
    return this.#add((it) => it.setReady(script));
  }

  /** Has every step run, though it may be cached. */
  skipCache(): this {
    return this.#add((it) => it.skipCache());
  }

  /** Builds it, and returns the name for a sandbox's `template`. */
  build({ name, kept = false, onLog, ...unknown }: BuildOptions = {}): string {
    refuseUnknown(unknown);
    using recipe = new wit.Recipe();
    for (const set of this.#setters) set(recipe);
    if (name !== undefined) recipe.setName(name);
    recipe.setKept(kept);
    using build = host(() => wit.startBuild(recipe));
    for (;;) {
      const { log, built } = host(() => build.read(MAX_U32));
      if (built !== undefined) return built;
      onLog?.(log);
    }
  }
}

/** What `Recipe.build` has made. */
export const templates = {
  /** The names of the instance's templates and of those that its scope keeps, in order. */
  list(): string[] {
    return host(() => wit.listTemplates());
  },

  /** Deletes one. While a sandbox uses it, some providers refuse, as `template.in-use`. */
  delete(name: string): void {
    host(() => wit.deleteTemplate(name));
  },
};
