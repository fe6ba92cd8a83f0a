//! Commands, streams and terminals.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    time::Duration,
};

use sandplug_guest::{
    Command, Output, Result, Signal, TerminalOptions, Value, tool, value, wait_any,
};

use crate::in_sandbox;

fn summary(output: &Output) -> Value {
    value!({
        "code": output.status.code,
        "stdout": output.stdout_text(),
        "stderr": output.stderr_text(),
        "dropped": output.dropped_bytes,
    })
}

fn stdout(command: &Command) -> Result<String> {
    Ok(command.output()?.stdout_text())
}

/// Runs commands to their end, with every setting.
#[tool]
pub(crate) fn commands() -> Result<Value> {
    in_sandbox(|sandbox| {
        let mut settings = sandbox.shell("echo $A $PWD $(whoami); cat");
        settings.env("A", "é").current_dir("/tmp").user("root").stdin("input");
        Ok(value!({
            "failing": summary(&sandbox.shell("printf o; printf e >&2; exit 3").output()?),
            "capped": summary(&sandbox.shell("printf 0123456789").max_output(4).output()?),
            "argv": stdout(sandbox.command("printf").arg("%s|").args(["a b", "$HOME", "-n", ""]))?,
            "settings": stdout(&settings)?,
            "shell": stdout(sandbox.shell("echo $0").shell("sh"))?,
            "login": sandbox.shell("shopt -q login_shell").login(true).status()?.success(),
            "missing": sandbox.command("no-such-program").output()?.status.code,
        }))
    })
}

/// Talks to a process line by line, across a detach.
#[tool]
pub(crate) fn streaming() -> Result<Value> {
    in_sandbox(|sandbox| {
        let mut first = sandbox.shell("cat; echo done >&2; echo bye").stdin_open().spawn()?;
        let id = first.id();
        writeln!(first, "one 🦀")?;
        let mut reply = String::new();
        BufReader::new(&mut first).read_line(&mut reply)?;
        let running = first.try_wait()?.is_none();
        first.detach();

        let listed = sandbox.processes()?.iter().any(|process| process.id == id);
        let mut second = sandbox.attach(&id)?;
        writeln!(second, "two")?;
        second.close_stdin()?;
        let rest = io::read_to_string(&mut second)?;
        let split = sandbox.shell(r"printf '\360\237'; sleep 0.2; printf '\246\200'").spawn()?;
        Ok(value!({
            "reply": reply,
            "running": running,
            "listed": listed,
            "rest": rest,
            "end": summary(&second.wait_with_output()?),
            "split": io::read_to_string(split)?,
        }))
    })
}

/// Shows a script's output live, and keeps the end of it.
#[tool]
pub(crate) fn live(script: String, keep: usize) -> Result<Value> {
    in_sandbox(|sandbox| Ok(summary(&sandbox.shell(script).output_live(keep)?)))
}

/// Ends one process with a signal that it handles, and kills another.
#[tool]
pub(crate) fn signals() -> Result<Value> {
    in_sandbox(|sandbox| {
        let script = "trap 'exit 7' TERM; echo; while :; do sleep 0.1; done";
        let mut polite = sandbox.shell(script).spawn()?;
        polite.read_exact(&mut [0])?;
        polite.signal(Signal::Terminate)?;
        let stubborn = sandbox.command("sleep").arg("600").spawn()?;
        stubborn.kill()?;
        Ok(value!({ "handled": polite.wait()?.code, "killed": stubborn.wait()?.code }))
    })
}

/// Resizes a terminal across a detach, and passes control bytes through a raw one.
#[tool]
pub(crate) fn terminal() -> Result<Value> {
    in_sandbox(|sandbox| {
        let script = "stty -echo; stty size; read line; stty size; echo $line";
        let mut first = sandbox.shell(script).spawn_terminal(TerminalOptions::new(24, 80))?;
        let mut before = String::new();
        BufReader::new(&mut first).read_line(&mut before)?;
        let id = first.id();
        first.detach();

        let listed = sandbox.terminals()?.iter().any(|terminal| terminal.id == id);
        let mut second = sandbox.attach_terminal(&id)?;
        second.resize(40, 120)?;
        writeln!(second, "héllo")?;

        let options = TerminalOptions::new(24, 80).raw(true);
        let mut raw = sandbox.command("head").args(["-c", "3"]).spawn_terminal(options)?;
        raw.write_all(b"\x03\r\n")?;
        Ok(value!({
            "before": before,
            "listed": listed,
            "after": io::read_to_string(second)?,
            "raw": raw.wait_with_output()?.stdout,
        }))
    })
}

/// Starts three processes, releases them out of order, and reports who `wait-any` saw end.
#[tool]
pub(crate) fn parallel() -> Result<Value> {
    in_sandbox(|sandbox| {
        let start = || sandbox.command("cat").stdin_open().spawn();
        let (a, mut b, c) = (start()?, start()?, start()?);
        let exits = [a.subscribe_exit(), b.subscribe_exit(), c.subscribe_exit()];
        let idle = wait_any(&exits, Duration::from_millis(20))?;
        writeln!(b, "x")?;
        let readable = wait_any([&a.subscribe(), &b.subscribe()], Duration::MAX)?;
        c.close_stdin()?;
        let first = wait_any(&exits, Duration::MAX)?;
        a.close_stdin()?;
        a.wait()?;
        let then = wait_any(&exits, Duration::MAX)?;
        Ok(value!({ "idle": idle, "readable": readable, "first": first, "then": then }))
    })
}

/// Lets a command run into its timeout.
#[tool]
pub(crate) fn timeout() -> Result<Value> {
    in_sandbox(|sandbox| {
        let mut command = sandbox.shell("echo a; sleep 600; echo b");
        let output = command.timeout(Duration::from_secs(2)).output()?;
        Ok(value!({ "timed_out": output.status.timed_out, "output": summary(&output) }))
    })
}
