// What a whole agent needs: git, cells, HTTP, secrets and the embedder's functions.

import { Failure, Sandbox, functions, tool, z } from "@sandplug/guest";

import { code } from "./caught.ts";

export const git = tool({
  description: "Uses every git operation.",
  run() {
    using sandbox = Sandbox.create();
    const [repo, copy, files] = [sandbox.git("r"), sandbox.git("copy"), sandbox.files];
    repo.init({ initialBranch: "main" });
    repo.setUser({ name: "A", email: "a@a.invalid" });
    files.write("r/é f", "one");
    const status = repo.status();
    repo.add(status.files.map((it) => it.path));
    const staged = repo.diff({ staged: true }).length > 0 && repo.diff().length === 0;
    repo.commit("first");
    repo.createBranch("topic");
    repo.checkout("main");
    repo.deleteBranch("topic");

    sandbox.git("hub").init({ initialBranch: "main", bare: true });
    repo.addRemote("origin", "/home/user/hub");
    const noUpstream = code(() => repo.push());
    repo.push({ setUpstream: true });
    copy.clone("hub", { branch: "main" });
    files.write("r/é f", "two");
    repo.add();
    repo.commit("second", { author: { name: "B", email: "b@b.invalid" } });
    repo.push({ timeoutMs: 60_000 });
    copy.fetch();
    copy.pull();

    const log = repo.log().map((it) => [it.message, it.author.name, it.parents.length]);
    repo.reset("soft", "HEAD~");
    repo.restore(["."], { staged: true });
    repo.restore(["."]);
    const branches = repo.branches();
    return {
      new: [status.branch, status.files[0]?.path, status.files[0]?.unstaged],
      staged,
      log,
      branches: [branches.names, branches.current],
      remotes: repo.remotes().map((it) => [it.name, it.url]),
      no_upstream: noUpstream,
      pulled: files.read("copy/é f"),
      undone: files.read("r/é f"),
      config: [repo.getConfig("user.name"), repo.getConfig("user.name", "global")],
      store: code(() => repo.storeCredential("token")),
    };
  },
});

export const cells = tool({
  description: "Runs cells in the shared context, in none, and in one of its own.",
  run() {
    using sandbox = Sandbox.create();
    const notebook = sandbox.code;
    const first = notebook.run("n = 20; print('é'); n / 0");
    const endless = notebook.run("while True: pass", { timeoutMs: 1000 });
    const image = notebook.run("type('P', (), {'_repr_png_': lambda _: b'\\xff'})()");
    using cell = notebook.start("print('x', end='', flush=True)\nwhile True: pass");
    const [early] = cell;
    cell.interrupt();
    const text = early?.type === "stdout" && new TextDecoder().decode(early.bytes);
    const streamed = [text, cell.finish().interrupted];

    const context = notebook.createContext({ cwd: "/tmp" }).id;
    const cwd = notebook.run("import os; os.getcwd()", { context }).text;
    const listed = notebook.contexts().some((it) => it.id === context);
    notebook.restartContext(context);
    const restarted = notebook.run("os", { context }).error?.name;
    notebook.removeContext(context);
    return {
      first: [first.stdout, first.error?.name],
      timed_out: endless.timedOut,
      value: notebook.run("n + 1", { language: "python" }).text,
      png: [...(image.results[0]?.formats.get("image/png") ?? [])],
      streamed,
      isolated: notebook.run("n", { isolated: true }).error?.name,
      own: [cwd, listed, restarted, code(() => notebook.run("1", { context }))],
    };
  },
});

export const outside = tool({
  description: "Makes requests, to a server and to its own sandbox, and calls the embedder.",
  input: z.object({ url: z.string(), other: z.string() }),
  async run({ url, other }) {
    const body = new Uint8Array(100_000);
    const post = { method: "POST", headers: { "X-Own": "own" }, body };
    const response = await fetch(`${url}/a b?c=d`, post);
    const answer = [response.status, response.headers.get("x-seen"), await response.text()];

    using sandbox = Sandbox.create();
    const serve = "printf $T > page; exec python3 -m http.server 8000";
    sandbox.commands.start(serve, { secretEnv: { T: "token" } }).detach();
    sandbox.ports.wait(8000, { timeoutMs: 60_000 });
    const way = sandbox.ports.url(8000);
    const page = await fetch(`${way.url}/page`, { headers: way.headers });
    const refused = code(() => functions.call("other"));
    return {
      answer,
      elsewhere: await fetch(other).catch((error) => error instanceof Failure && error.code),
      port: await page.text(),
      functions: [functions.list(), functions.call("twice", "é"), refused],
    };
  },
});
