// Sessions and finding, and what only some providers have: replays, sharing and placement.

import { Sandbox, supports, tool } from "@sandplug/guest";

import { code } from "./caught.ts";

const LASTING = { lifetimeSeconds: 600 };

function ifSupported<T>(feature: string, job: () => T): T | null {
  return supports(feature) ? job() : null;
}

export const session = tool({
  description: "Runs commands in a session, and reads a command's output again.",
  run() {
    using sandbox = Sandbox.create();
    const { commands, sessions } = sandbox;
    const shell = sessions.create({ cwd: "/usr", env: { A: "1" } });
    shell.run("cd bin; B=2");
    const seen = sessions.attach(shell.id).run("echo $A$B $PWD").stdout;
    shell.close();
    const replayed = ifSupported("processes.replay", () => {
      const { id } = commands.start("echo again", { retain: true });
      const text = commands.replay(id).finish().stdout;
      commands.forget(id);
      return [text, code(() => commands.replay(id))];
    });
    return { seen, closed: code(() => shell.run("true")), replayed };
  },
});

export const find = tool({
  description: "Finds text and names, and replaces text.",
  run() {
    using sandbox = Sandbox.create();
    const { files } = sandbox;
    files.write("d/a.txt", "one\ntwo é\ntwo\n");
    return {
      lines: files.findText("d", "two", { limit: 1 }).map((it) => [it.path, it.line, it.content]),
      names: files.findNames(".", "?.txt"),
      missing: files.replaceText(["d/a.txt", "gone"], "two", "2")[1]?.code,
      text: files.read("d/a.txt"),
    };
  },
});

export const share = tool({
  description: "Leaves a sandbox running, and gives out the ways into it.",
  run() {
    const { files, sharing } = Sandbox.create();
    files.write("f", "shared");
    if (supports("sharing.revoke")) sharing.revokeUrls();
    return {
      files: ifSupported("sharing", () => {
        const [down, up] = [sharing.downloadUrl("f", LASTING), sharing.uploadUrl("f", LASTING)];
        const lasts = down.expiresAt.getTime() > Date.now() + 300_000;
        return { down: down.url, up: up.url, lasts };
      }),
      port: ifSupported("sharing.ports", () => sharing.portUrl(8000, LASTING).url),
      token: ifSupported("sharing.tokens", () => {
        const { url, token } = sharing.createToken({ ...LASTING, processes: true, ports: [8000] });
        return [url, token];
      }),
      too_wide: code(() => sharing.createToken({ ...LASTING, files: true })),
    };
  },
});

export const place = tool({
  description: "Asks for each placement, and reads the logs of a template that was built.",
  run() {
    const wanted = [{ region: "eu" }, { gpus: 1, gpuType: "h100" }, { os: "macos" }] as const;
    const refused = wanted.map((options) => code(() => Sandbox.create(options)));
    const placed = ifSupported("sandbox.spot", () => {
      using sandbox = Sandbox.create({ template: "built", spot: true, ephemeral: true });
      const { region, spot, ephemeral, gpus, os } = sandbox.info();
      const [parts, decoder] = [[...sandbox.buildLog()], new TextDecoder()];
      return {
        info: [region, spot, ephemeral, gpus, os],
        build: [parts.map(({ bytes }) => decoder.decode(bytes)).join(""), parts.at(-1)?.outcome],
        entrypoint: decoder.decode(sandbox.entrypointLog({ maxBytes: 6 })),
      };
    });
    return { refused, placed };
  },
});
