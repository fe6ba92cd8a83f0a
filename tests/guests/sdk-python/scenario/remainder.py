"""The functions that no other part of the scenario calls."""

from sandplug_guest import Sandbox, account, http, templates, tool

from . import Json, code


@tool
def vendor() -> Json:
    """Calls each function of the account and of the services, and gives the failures' codes."""
    codes = [
        code(lambda: account.get_secret("a")),
        code(lambda: account.set_secret("a", "a", ["a"])),
        code(lambda: account.list_events(None, ["a"], 1, 1)),
        code(account.list_webhooks),
        code(lambda: account.get_webhook("a")),
        code(lambda: account.create_webhook("a", "http://a.invalid", ["a"], "a")),
        code(lambda: account.update_webhook("a", None, None, ["a"])),
        code(lambda: account.enable_webhook("a", True)),
        code(lambda: account.delete_webhook("a")),
        code(lambda: account.list_deliveries("a")),
        code(lambda: account.get_webhook_statistics("a")),
        code(lambda: account.verify_webhook("a", b"a", "a")),
        code(lambda: account.list_team_metrics("a")),
        code(lambda: account.get_team_peak("a", "a")),
        code(lambda: account.list_sandbox_metrics(["a"])),
        code(account.list_templates),
        code(account.list_default_templates),
        code(lambda: account.get_template("a")),
        code(lambda: account.get_template_history("a")),
        code(lambda: account.template_exists("a")),
        code(lambda: account.list_builds("a")),
        code(lambda: account.get_build("a", "a", 1)),
        code(lambda: account.get_build_log("a", "a")),
        code(lambda: account.publish_template("a", True)),
        code(lambda: account.name_template("a", "a")),
        code(lambda: account.delete_template("a")),
        code(lambda: account.assign_tags("a", ["a"])),
        code(lambda: account.remove_tags("a", ["a"])),
        code(lambda: account.list_tags("a")),
        code(lambda: account.count_tags("a")),
        code(lambda: account.tag_exists("a", "a")),
        code(lambda: account.list_tag_groups("a")),
        code(lambda: account.list_tag_assignments("a", "a")),
    ]
    with Sandbox.create() as sandbox:
        return {"account": codes, "services": _services(sandbox)}


def _services(sandbox: Sandbox) -> list[str | None]:
    services = sandbox.services
    return [
        code(lambda: services.docker_status(0)),
        code(lambda: services.pull_volume("a", "a", 0)),
        code(services.list_variables),
        code(services.measure),
        code(lambda: services.concatenate(["a"], "a")),
        code(services.list_attached_secrets),
        code(lambda: services.attach_secrets(["a"])),
        code(services.list_exposed_ports),
        code(lambda: services.unexpose_port(1)),
        code(services.list_desktop_helpers),
        code(lambda: services.restart_desktop_helper("a")),
        code(lambda: services.read_desktop_helper_log("a", True)),
        code(lambda: services.read_node_tree("a")),
        code(lambda: services.find_nodes("a")),
        code(lambda: services.focus_node("a")),
        code(lambda: services.invoke_node("a")),
        code(lambda: services.set_node_value("a", "a")),
        code(services.start_recording),
        code(lambda: services.stop_recording("a")),
        code(services.list_recordings),
        code(lambda: services.get_recording("a")),
        code(lambda: services.delete_recording("a")),
    ]


@tool
def remainder() -> Json:
    """Calls the rest, with a desktop that was never started."""
    with Sandbox.create(disposable=True) as sandbox, Sandbox.claim("remainder") as claim:
        kept = [claim.existing() is not None, code(lambda: claim.keep(sandbox))]

        desktop = sandbox.desktop
        pointing = [
            code(lambda: desktop.move_mouse(1, 1)),
            code(lambda: desktop.double_click(1, 1)),
            code(lambda: desktop.drag(1, 1, 2, 2)),
            code(desktop.hold),
            code(desktop.release),
            code(lambda: desktop.scroll(1, 1, 1)),
            code(desktop.start_stream),
        ]
        code(desktop.stop_stream)

        git = sandbox.git("r")
        git.init()
        git.set_config("a.b", "c")
        with sandbox.code.start("1") as cell:
            while cell.next_event(1) is None:
                pass
        _python_alone(sandbox)

        recipe = templates.Recipe().dockerfile("FROM a").install("apt", ["a"]).ready("true")
        return {
            "kept": kept,
            "pointed": None in pointing,
            "conflicts": git.status().has_conflicts,
            "built": code(recipe.build) is None,
        }


def _python_alone(sandbox: Sandbox) -> None:
    result = sandbox.code.run("1").results[0]
    assert (result.html, result.svg, result.table) == (None, None, None)
    with sandbox.files.watch_dir("r") as watcher:
        assert watcher.get_new_events() == []
    with sandbox.commands.run("printf a; sleep 0.1; printf b", background=True) as process:
        assert process.next_event() is not None
        assert process.stream().exit_code == 0


@tool
def post_json(url: str, times: int) -> Json:
    """Leaves its responses for the collector to close."""
    for _ in range(times):
        http.request("GET", url)
    return {"sum": sum(http.post(url, json={"a": 1}).json()[0] for _ in range(times))}
