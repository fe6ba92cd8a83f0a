//! Sandboxes, and what the language's own runtime needs from the host.

use std::{
    hash::{BuildHasher, RandomState},
    mem,
    time::Duration,
};

use sandplug_guest::{
    Level, Result, Sandbox, Value, json, log, progress, progress_of, provider, supports, tool,
    value, wait_any,
};

use crate::code_of;

/// Takes a sandbox through its life.
#[tool]
pub(crate) fn sandboxes() -> Result<Value> {
    let options = Sandbox::options().template("base").label("job", "é").env("A", "1");
    let pending = options.lifetime(Duration::from_mins(2)).start()?;
    wait_any([&pending.subscribe()], Duration::MAX)?;
    let sandbox = Sandbox::open(&pending.finish()?.id())?;
    let info = sandbox.info()?;
    sandbox.set_lifetime(Duration::from_mins(4))?;
    let extended = sandbox.info()?.expires_at > info.expires_at;
    let with_job = |job| Sandbox::query().label("job", job).list();
    let found = [with_job("é")?.len(), with_job("x")?.len()];
    let env = sandbox.shell("printf $A").output()?.stdout_text();
    sandbox.destroy()?;

    let options = Sandbox::options;
    let sized = [options().cpus(1), options().memory_mib(512), options().disk_mib(512)];
    let sized = sized.map(|options| code_of(options.create()));
    Ok(value!({
        "provider": provider(),
        "supports": [supports("files"), supports("time-travel")],
        "info": { "template": info.template, "state": info.state, "labels": info.labels },
        "extended": extended,
        "found": found,
        "env": env,
        "destroyed": sandbox.command("true").output().err().map(|it| it.kind().to_string()),
        "sized": sized,
    }))
}

/// Returns a random number from the language's usual source, as text.
#[tool]
pub(crate) fn random() -> Result<String> {
    Ok(RandomState::new().hash_one(()).to_string())
}

/// Leaks `count` handles, and their sandbox.
#[tool]
pub(crate) fn leak(count: u32) -> Result<()> {
    let sandbox = Sandbox::create()?;
    (0..count).for_each(|_| mem::forget(sandbox.files()));
    mem::forget(sandbox);
    Ok(())
}

/// Prints, logs and reports progress.
#[tool]
pub(crate) fn report() -> Result<()> {
    print!("out 🦀");
    eprintln!("err");
    log(Level::Warn, "careful");
    progress("starting");
    progress_of("halfway", 1.0, 2.0);
    Ok(())
}

#[json]
pub(crate) struct Echo {
    /// The text, repeated.
    text: String,
}

/// Repeats a text.
///
/// Its schema shows what the SDK makes of types and comments.
#[tool]
pub(crate) fn echo(
    /// What to repeat.
    text: String,
    /// How often. Default: once.
    times: Option<u32>,
) -> Result<Echo> {
    Ok(Echo { text: text.repeat(times.unwrap_or(1) as usize) })
}
