//! Host calls for templates, the desktop, language servers, vendors' services and the account.

use serde_json::Value;

use crate::{
    Outcome,
    bindings::sandplug::host::{
        account, desktop, language_servers, sandboxes::Sandbox, services, templates,
    },
    text,
};

/// Returns nothing for a step that it doesn't know.
pub(crate) fn in_scope(step: &Value) -> Outcome<Option<Value>> {
    let name = text(step, "name");
    Ok(Some(match text(step, "do") {
        "build" => build(step)?.into(),
        "templates" => templates::list_templates()?.into(),
        "delete-template" => templates::delete_template(name)?.into(),
        "account-secrets" => account::list_secrets()?.into(),
        "account-set-secret" => {
            account::set_secret(name, text(step, "secret"), &["*".into()])?.into()
        }
        "account-events" => account::list_events(None, &[], 0, 1)?.into(),
        "account-webhooks" => account::list_webhooks()?.into(),
        "account-webhook" => {
            account::create_webhook(name, "https://hook.invalid", &[], text(step, "secret"))?.into()
        }
        "account-metrics" => account::list_team_metrics(name, None, None)?.into(),
        "account-templates" => account::list_templates()?.into(),
        "account-publish" => account::publish_template(name, true)?.into(),
        "account-tags" => account::list_tags(name)?.into(),
        "account-tag" => account::assign_tags(name, &["tag".into()])?.into(),
        _ => return Ok(None),
    }))
}

pub(crate) fn on_sandbox(step: &Value, sandbox: &Sandbox) -> Outcome<Option<Value>> {
    let name = [text(step, "name").to_owned()];
    Ok(Some(match text(step, "do") {
        "desktop" => desktop::size(sandbox)?.map(|size| size.x).into(),
        "language-server" => language_servers::start_server(sandbox, &name, ".").map(drop)?.into(),
        "docker" => services::docker_status(sandbox, 0)?.into(),
        "exposed" => services::list_exposed_ports(sandbox)?.into(),
        "attach-secret" => services::attach_secrets(sandbox, &name)?.into(),
        "mcp" => services::mcp(sandbox, None)?.headers.pop().unwrap().1.into(),
        _ => return Ok(None),
    }))
}

fn build(step: &Value) -> Outcome<String> {
    let recipe = templates::Recipe::new();
    step["template"].as_str().inspect(|name| recipe.set_template(name));
    step["image"].as_str().inspect(|image| recipe.set_image(image));
    step["login"].as_str().inspect(|secret| recipe.set_login(secret));
    step["context"].as_str().inspect(|folder| recipe.set_context(folder));
    step["copy"].as_str().inspect(|source| recipe.add_copy(source, "./"));
    step["script"].as_str().inspect(|script| recipe.add_run(script));
    step["ready"].as_str().inspect(|script| recipe.set_ready(script));
    step["dockerfile"].as_str().inspect(|text| recipe.import_dockerfile(text));
    step["name"].as_str().inspect(|name| recipe.set_name(name));
    recipe.set_kept(step["kept"] == true);
    let build = templates::start_build(&recipe)?;
    loop {
        if let Some(name) = build.read(60_000)?.built {
            return Ok(name);
        }
    }
}
