//! What a whole agent needs: git, cells, HTTP, secrets and the embedder's functions.

use std::time::Duration;

use sandplug_guest::{
    Context, Result, Value, functions,
    git::{ConfigScope, FileChange, Person, ResetMode, Transfer},
    http::Request,
    interpreter::{CellEvent, Code},
    tool, value,
};

use crate::{code_of, in_sandbox};

/// Uses every git operation.
#[tool]
pub(crate) fn git() -> Result<Value> {
    in_sandbox(|sandbox| {
        let (git, copy, files) = (sandbox.git("r"), sandbox.git("copy"), sandbox.files());
        let plain = Transfer::new().timeout(Duration::from_mins(1));
        git.init(Some("main"))?;
        git.set_user(&Person::new("A", "a@a.invalid"), ConfigScope::Local)?;
        files.write("r/é f", "one")?;
        let status = git.status()?;
        let file = status.files.first().context("no file")?;
        git.add(&[&file.path])?;
        let staged =
            git.diff_staged(None, &[])?.starts_with(b"diff") && git.diff(None, &[])?.is_empty();
        git.commit("first", None)?;
        git.create_branch("topic", None)?;
        git.checkout("main")?;
        git.delete_branch("topic", false)?;

        sandbox.git("hub").init_bare(Some("main"))?;
        git.add_remote("origin", "/home/user/hub")?;
        let no_upstream = code_of(git.push(&plain));
        git.push(&Transfer::new().set_upstream())?;
        copy.clone_from("hub", &Transfer::new().branch("main"))?;
        files.write("r/é f", "two")?;
        git.add(&["."])?;
        git.commit("second", Some(&Person::new("B", "b@b.invalid")))?;
        git.push(&plain)?;
        copy.fetch(&plain)?;
        copy.pull(&plain)?;

        let log = git.log(None, 9, &[])?.into_iter();
        let log: Vec<_> = log.map(|it| (it.message, it.author.name, it.parents.len())).collect();
        git.reset(ResetMode::Soft, Some("HEAD~"))?;
        git.unstage(&["."], None)?;
        git.restore(&["."], None)?;
        let branches = git.branches()?;
        Ok(value!({
            "new": [status.branch, file.path, file.unstaged.map(FileChange::as_str)],
            "staged": staged,
            "log": log,
            "branches": [branches.names, branches.current],
            "remotes": git.remotes()?.into_iter().map(|it| [it.name, it.url]).collect::<Vec<_>>(),
            "no_upstream": no_upstream,
            "pulled": files.read_to_string("copy/é f")?,
            "undone": files.read_to_string("r/é f")?,
            "config": [git.config("user.name", None)?, git.config("user.name", Some(ConfigScope::Global))?],
            "store": code_of(git.store_credential("token")),
        }))
    })
}

/// Runs cells in the shared context, in none, and in one of its own.
#[tool]
pub(crate) fn cells() -> Result<Value> {
    let error = |code: Code| code.run().map(|ran| ran.end.exception.map(|it| it.name));
    in_sandbox(|sandbox| {
        let first = sandbox.code("n = 20; print('é'); n / 0").run()?;
        let endless = sandbox.code("while True: pass").timeout(Duration::from_secs(1)).run()?;
        let image = sandbox.code(r"type('P', (), {'_repr_png_': lambda _: b'\xff'})()").run()?;
        let cell = sandbox.code("print('x', end='', flush=True)\nwhile True: pass").start()?;
        let CellEvent::Stdout(early) = cell.next_event()? else { return Ok(Value::Null) };
        cell.interrupt();
        let streamed = (String::from_utf8(early)?, cell.finish()?.end.interrupted);

        let context = sandbox.create_context("python", Some("/tmp"))?;
        let own = |code: &str| sandbox.code(code).context(&context.id);
        let cwd = own("import os; os.getcwd()").run()?;
        let listed = sandbox.contexts()?.contains(&context);
        sandbox.restart_context(&context.id)?;
        let restarted = error(own("os"))?;
        sandbox.remove_context(&context.id)?;
        Ok(value!({
            "first": [String::from_utf8(first.stdout)?, first.end.exception.map(|it| it.name)],
            "timed_out": endless.end.timed_out,
            "value": sandbox.code("n + 1").language("python").run()?.text(),
            "png": image.results.first().and_then(|it| it.get("image/png")),
            "streamed": streamed,
            "isolated": error(sandbox.code("n").isolated())?,
            "own": [cwd.text(), listed, restarted, code_of(own("1").run())],
        }))
    })
}

/// Makes requests, to a server and to its own sandbox, and calls the embedder.
#[tool]
pub(crate) fn outside(url: String, other: String) -> Result<Value> {
    let request = Request::post(format!("{url}/a%20b?c=d")).header("x-own", "own");
    let response = request.body(vec![0; 100_000]).send()?;
    let (status, seen) = (response.status(), response.header("x-seen").map(str::to_owned));
    let answer = (status, seen, response.text()?);
    let port = in_sandbox(|sandbox| {
        let serve = "printf $T > page; exec python3 -m http.server 8000";
        let _server = sandbox.shell(serve).secret_env("T", "token").spawn()?;
        sandbox.ports().wait(8000, Duration::from_mins(1))?;
        let way = sandbox.ports().url(8000)?;
        Ok(Request::get(way.url + "/page").headers(way.headers).send()?.text()?)
    })?;
    let call = |name| functions::call::<Value>(name, &"é");
    Ok(value!({
        "answer": answer,
        "elsewhere": code_of(Request::get(other).send()),
        "port": port,
        "functions": [functions::list(), call("twice")?, code_of(call("other"))],
    }))
}
