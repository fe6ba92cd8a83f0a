// Templates, the desktop, language servers, vendors' services and the account.

import { Recipe, Sandbox, account as wholeAccount, templates, tool, z } from "@sandplug/guest";

import { code } from "./caught.ts";

export const template = tool({
  description: "Builds a template, and starts from it.",
  input: z.object({ image: z.string() }),
  run({ image }) {
    const recipe = new Recipe().context("data");
    (image === "" ? recipe : recipe.image(image)).workdir("app");
    recipe.copy("note", "./").env("A", "b").run("echo $A$((6 * 7)) | tee -a note");
    let log = "";
    const name = recipe.skipCache().build({ name: "own", onLog: (text) => (log += text) });
    const sandbox = Sandbox.create({ template: name });
    const note = sandbox.files.read("app/note");
    sandbox.destroy();
    const listed = templates.list();
    templates.delete(name);
    return { seen: [log.includes("b42"), note, listed, templates.list()] };
  },
});

export const desktop = tool({
  description: "Opens a window, types into it, and returns the screenshot.",
  input: z.object({ text: z.string() }),
  run({ text }) {
    using sandbox = Sandbox.create();
    const screen = sandbox.desktop;
    screen.start();
    screen.launch(["xterm", "-T", "pad", "-e", "tee", "typed"]);
    while (screen.windows().length === 0);
    screen.click(30, 20);
    screen.typeText(text);
    screen.press("enter");
    const typed = sandbox.commands.run("until grep . typed; do sleep 0.05; done").stdout;
    const seen = [screen.windows()[0]?.title, screen.pointer().x, typed];
    return { seen, png: [...screen.screenshot()] };
  },
});

export const complete = tool({
  description: "Asks a language server about a file.",
  run() {
    using sandbox = Sandbox.create();
    using server = sandbox.languageServer(["pylsp"]);
    sandbox.files.write("a.py", "crab = 1\ncra");
    server.openFile("a.py", "python");
    const label = server.completions("a.py", 1, 3)[0]?.label;
    const seen = [label, server.documentSymbols("a.py")[0]?.path];
    // This server has neither.
    const codes = [code(() => server.workspaceSymbols("crab")), code(() => server.request("a"))];
    server.closeFile("a.py");
    return { seen, refused: codes.map((it) => it !== null) };
  },
});

export const account = tool({
  description: "Asks for what the policy leaves out, and for the account's secrets.",
  run() {
    const refused = [
      { headerRules: { "a.invalid": { b: "c" } } },
      { identities: { a: "b" } },
      { platformSecrets: { A: "b" } },
      { proxy: { url: "http://a.invalid" } },
      { vendorOptions: { a: 1 } },
    ].map((options) => code(() => Sandbox.create(options)));
    const secrets = [
      code(() => wholeAccount.listSecrets()),
      code(() => wholeAccount.deleteSecret("a")),
    ];
    using sandbox = Sandbox.create();
    return { refused, mcp: code(() => sandbox.services.mcp()), secrets };
  },
});
