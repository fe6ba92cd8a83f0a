//! Sessions and finding, and what only some providers have: replays, sharing and placement.

use std::time::{Duration, SystemTime};

use sandplug_guest::{Result, Sandbox, SessionOptions, TokenOptions, Value, tool, value};

use crate::{code_of, if_supported, in_sandbox};

const LIFETIME: Duration = Duration::from_mins(10);

/// Runs commands in a session, and reads a command's output again.
#[tool]
pub(crate) fn session() -> Result<Value> {
    in_sandbox(|sandbox| {
        let options = SessionOptions::new().current_dir("/usr").env("A", "1");
        let session = sandbox.open_session_with(&options)?;
        session.run("cd bin; B=2")?;
        let seen = sandbox.session(session.id()).run("echo $A$B $PWD")?.stdout_text();
        session.close()?;
        let replayed = if_supported("processes.replay", || {
            let id = sandbox.shell("echo again").retain(true).spawn()?.id();
            let text = sandbox.replay(&id)?.wait_with_output()?.stdout_text();
            sandbox.forget(&id)?;
            Ok((text, code_of(sandbox.replay(&id))))
        })?;
        Ok(value!({ "seen": seen, "closed": code_of(session.run("true")), "replayed": replayed }))
    })
}

/// Finds text and names, and replaces text.
#[tool]
pub(crate) fn find() -> Result<Value> {
    in_sandbox(|sandbox| {
        let files = sandbox.files();
        files.write("d/a.txt", "one\ntwo é\ntwo\n")?;
        let found = files.find_text("d", "two", 1)?.into_iter();
        let lines: Vec<_> = found.map(|it| (it.path, it.line, it.content)).collect();
        let missing = code_of(files.replace_text(["d/a.txt", "gone"], "two", "2")?.remove(1));
        let (names, text) = (files.find_names(".", "?.txt")?, files.read_to_string("d/a.txt")?);
        Ok(value!({ "lines": lines, "names": names, "missing": missing, "text": text }))
    })
}

/// Leaves a sandbox running, and gives out the ways into it.
#[tool]
pub(crate) fn share() -> Result<Value> {
    let sandbox = Sandbox::create()?;
    sandbox.files().write("f", "shared")?;
    let sharing = sandbox.sharing();
    if_supported("sharing.revoke", || Ok(sharing.revoke_urls()?))?;
    let files = if_supported("sharing", || {
        let (down, up) = (sharing.download_url("f", LIFETIME)?, sharing.upload_url("f", LIFETIME)?);
        let lasts = down.expires_at() > SystemTime::now() + LIFETIME / 2;
        Ok(value!({ "down": down.url, "up": up.url, "lasts": lasts }))
    })?;
    let port = if_supported("sharing.ports", || Ok(sharing.port_url(8000, LIFETIME)?.url))?;
    let token = if_supported("sharing.tokens", || {
        let token = sharing
            .access_token(&TokenOptions::new(LIFETIME).allow_processes().allow_port(8000))?;
        Ok([token.url, token.token])
    })?;
    let too_wide = code_of(sharing.access_token(&TokenOptions::new(LIFETIME).allow_files()));
    Ok(value!({ "files": files, "port": port, "token": token, "too_wide": too_wide }))
}

/// Asks for each placement, and reads the logs of a template that the provider has built.
#[tool]
pub(crate) fn place() -> Result<Value> {
    let refused = [
        Sandbox::options().region("eu"),
        Sandbox::options().gpus(1).gpu_type("h100"),
        Sandbox::options().os("macos"),
    ];
    let refused = refused.map(|options| code_of(options.create()));
    let placed = if_supported("sandbox.spot", || {
        let sandbox = Sandbox::options().template("built").spot(true).ephemeral(true).create()?;
        let (info, build) = (sandbox.info()?, sandbox.build_log(None, LIFETIME)?);
        let entrypoint = sandbox.entrypoint_log(6)?;
        sandbox.destroy()?;
        Ok(value!({
            "info": [info.region, info.spot, info.ephemeral, info.gpus, info.os],
            "build": [String::from_utf8(build.bytes)?, build.outcome],
            "entrypoint": String::from_utf8(entrypoint)?,
        }))
    })?;
    Ok(value!({ "refused": refused, "placed": placed }))
}
