//! The functions that no other part of the scenario calls.

use std::time::{Duration, UNIX_EPOCH};

use sandplug_guest::{
    Claim, NetworkRules, Result, Sandbox, Timers, Value, account,
    git::{ConfigScope, Person, Transfer},
    templates::Recipe,
    tool, value,
};

use crate::{code_of, in_sandbox};

/// Calls each function of the account and of the services, and gives the codes of the failures.
#[tool]
pub(crate) fn vendor() -> Result<Value> {
    let account = vec![
        code_of(account::get_secret("a")),
        code_of(account::set_secret("a", "a", &["a"])),
        code_of(account::list_events(None, &["a"], 1, 1)),
        code_of(account::list_webhooks()),
        code_of(account::get_webhook("a")),
        code_of(account::create_webhook("a", "http://a.invalid", &["a"], "a")),
        code_of(account::update_webhook("a", None, None, &["a"], None)),
        code_of(account::enable_webhook("a", true)),
        code_of(account::delete_webhook("a")),
        code_of(account::list_deliveries("a", None)),
        code_of(account::get_webhook_statistics("a")),
        code_of(account::verify_webhook("a", b"a", "a")),
        code_of(account::list_team_metrics("a", None, None)),
        code_of(account::get_team_peak("a", "a", None, None)),
        code_of(account::list_sandbox_metrics(&["a"])),
        code_of(account::list_templates()),
        code_of(account::list_default_templates()),
        code_of(account::get_template("a")),
        code_of(account::get_template_history("a")),
        code_of(account::template_exists("a")),
        code_of(account::list_builds("a")),
        code_of(account::get_build("a", "a", 1)),
        code_of(account::get_build_log("a", "a")),
        code_of(account::publish_template("a", true)),
        code_of(account::name_template("a", "a")),
        code_of(account::delete_template("a")),
        code_of(account::assign_tags("a", &["a"])),
        code_of(account::remove_tags("a", &["a"])),
        code_of(account::list_tags("a")),
        code_of(account::count_tags("a")),
        code_of(account::tag_exists("a", "a")),
        code_of(account::list_tag_groups("a", None)),
        code_of(account::list_tag_assignments("a", "a", None)),
    ];
    in_sandbox(|sandbox| {
        let services = sandbox.services();
        let services = vec![
            code_of(services.docker_status(Duration::ZERO)),
            code_of(services.pull_volume("a", "a", Duration::ZERO)),
            code_of(services.list_variables()),
            code_of(services.measure()),
            code_of(services.concatenate(&["a"], "a")),
            code_of(services.list_attached_secrets()),
            code_of(services.attach_secrets(&["a"])),
            code_of(services.list_exposed_ports()),
            code_of(services.unexpose_port(1)),
            code_of(services.list_desktop_helpers()),
            code_of(services.restart_desktop_helper("a")),
            code_of(services.read_desktop_helper_log("a", true)),
            code_of(services.read_node_tree("a", None, None)),
            code_of(services.find_nodes("a", None, None, None)),
            code_of(services.focus_node("a")),
            code_of(services.invoke_node("a", None)),
            code_of(services.set_node_value("a", "a")),
            code_of(services.start_recording(None)),
            code_of(services.stop_recording("a")),
            code_of(services.list_recordings()),
            code_of(services.get_recording("a")),
            code_of(services.delete_recording("a")),
        ];
        Ok(value!({ "account": account, "services": services }))
    })
}

/// Calls the rest, with a desktop that was never started.
#[tool]
pub(crate) fn remainder() -> Result<Value> {
    let options = Sandbox::options().disposable(true).public_ports(false);
    let options = options.timers(Timers::new().wake_on_request(false));
    options.network(NetworkRules::none().deny(["a.invalid"])).with_sandbox(|sandbox| {
        let claim = Claim::within("remainder", Duration::ZERO)?;
        let kept = value!([claim.existing()?.is_some(), code_of(claim.keep(sandbox))]);

        let desktop = sandbox.desktop();
        let pointing = [
            desktop.move_mouse(1, 1),
            desktop.double_click(1, 1),
            desktop.drag(1, 1, 2, 2),
            desktop.hold("left"),
            desktop.release("left"),
            desktop.scroll(1, 1, 1),
            desktop.start_stream().map(drop),
        ];
        let _ = desktop.stop_stream();

        let git = sandbox.git("r");
        git.init(None)?;
        git.set_config("a.b", "c", ConfigScope::Local)?;
        let cell = sandbox.code("1").start()?;
        while cell.next_event_timeout(Duration::from_secs(1))?.is_none() {}
        rust_alone(sandbox)?;

        let recipe = Recipe::new().dockerfile("FROM a").install("apt", &["a"]).ready("true");
        Ok(value!({
            "kept": kept,
            "pointed": pointing.iter().any(Result::is_ok),
            "conflicts": git.status()?.has_conflicts(),
            "built": recipe.build(|_| {}).is_ok(),
        }))
    })
}

/// What the other SDKs have as arguments or fields.
fn rust_alone(sandbox: &Sandbox) -> Result<()> {
    let git = sandbox.git("r");
    git.commit_allowing_empty("a", Some(&Person::new("A", "a@a.invalid")))?;
    git.add_remote("a", "/a")?;
    git.set_remote("a", "/b")?;
    assert!(git.log(None, 1, &[])?.iter().all(|commit| commit.authored_at() > UNIX_EPOCH));
    assert!(git.pull(&Transfer::new().remote("a").secret("token")).is_err());
    assert!(sandbox.files().stat("r")?.modified_at() > UNIX_EPOCH);
    assert!(sandbox.logs_since(UNIX_EPOCH, 1)?.iter().all(|entry| entry.written_at() > UNIX_EPOCH));
    assert!(Sandbox::query().limit(1).cursor("?").search().is_err());
    sandbox.resume_for(Duration::from_mins(1))?;
    sandbox.open_session()?.run("true")?;
    let process = sandbox.shell("true").envs([("A", "b")]).spawn()?;
    while process.wait_timeout(Duration::from_secs(1))?.is_none() {}
    assert!(process.next_event_timeout(1, Duration::ZERO)?.is_some());
    Ok(())
}
