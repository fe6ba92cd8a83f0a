//! Templates, the desktop, language servers, vendors' services and the account.

use sandplug_guest::{Result, Sandbox, Value, account as whole_account, templates, tool, value};

use crate::{code_of, in_sandbox};

/// Builds a template, and starts from it.
#[tool]
pub(crate) fn template(image: String) -> Result<Value> {
    let recipe = templates::Recipe::new().context("data");
    let recipe = if image.is_empty() { recipe } else { recipe.image(&image) }.workdir("app");
    let recipe = recipe.copy("note", "./").env("A", "b").run("echo $A$((6 * 7)) | tee -a note");
    let mut log = String::new();
    let name = recipe.skip_cache().name("own").build(|text| log.push_str(text))?;
    let note = Sandbox::options()
        .template(&name)
        .with_sandbox(|it| Result::<_>::Ok(it.files().read_to_string("app/note")?))?;
    let listed = templates::list()?;
    templates::delete(&name)?;
    Ok(value!({ "seen": [log.contains("b42"), note, listed, templates::list()?] }))
}

/// Opens a window, types into it, and returns the screenshot.
#[tool]
pub(crate) fn desktop(text: String) -> Result<Value> {
    in_sandbox(|sandbox| {
        let desktop = sandbox.desktop();
        desktop.start(1024, 768)?;
        desktop.launch(&["xterm", "-T", "pad", "-e", "tee", "typed"])?;
        while desktop.windows()?.is_empty() {}
        desktop.click(30, 20, "left")?;
        desktop.type_text(&text)?;
        desktop.press("enter")?;
        let typed =
            sandbox.shell("until grep . typed; do sleep 0.05; done").output()?.stdout_text();
        let seen = value!([desktop.windows()?.remove(0).title, desktop.pointer()?.x, typed]);
        Ok(value!({ "seen": seen, "png": desktop.screenshot()? }))
    })
}

/// Asks a language server about a file.
#[tool]
pub(crate) fn complete() -> Result<Value> {
    in_sandbox(|sandbox| {
        sandbox.files().write("a.py", "crab = 1\ncra")?;
        let server = sandbox.language_server(&["pylsp"], ".")?;
        server.open_file("a.py", "python", None)?;
        let label = server.completions("a.py", 1, 3)?.remove(0).label;
        let seen = value!([label, server.document_symbols("a.py")?.remove(0).path]);
        // This server has neither.
        let refused =
            [server.workspace_symbols("crab").is_err(), server.request("a", &Value::Null).is_err()];
        server.close_file("a.py")?;
        Ok(value!({ "seen": seen, "refused": refused }))
    })
}

/// Asks for what the policy leaves out, and for the account's secrets, which it grants.
#[tool]
pub(crate) fn account() -> Result<Value> {
    let refused = [
        Sandbox::options().header_rule("a.invalid", "b", "c"),
        Sandbox::options().identity("a", "b"),
        Sandbox::options().platform_secret("A", "b"),
        Sandbox::options().proxy("http://a.invalid", None),
        Sandbox::options().vendor_option("a", &value!(1)),
    ];
    Ok(value!({
        "refused": refused.map(|options| code_of(options.create())),
        "mcp": in_sandbox(|sandbox| Ok(code_of(sandbox.services().mcp(None))))?,
        "secrets": [code_of(whole_account::list_secrets()), code_of(whole_account::delete_secret("a"))],
    }))
}
