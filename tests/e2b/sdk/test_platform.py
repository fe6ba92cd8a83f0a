"""Templates, tags and secrets, and what only the SDK's generated client calls."""

from pathlib import Path
from uuid import uuid4

import e2b
import pytest
from e2b import Sandbox, Secret, Template
from e2b.api.client import models
from e2b.api.client.api.sandboxes import get_sandboxes_metrics, post_sandboxes_sandbox_id_refreshes
from e2b.api.client.api.tags import (
    get_templates_template_id_tags_count,
    get_templates_template_id_tags_exists,
    get_templates_template_id_tags_groups,
    get_templates_template_id_tags_tag_assignments,
)
from e2b.api.client.api.templates import (
    get_default_templates,
    get_templates_template_id,
    get_templates_template_id_builds_build_id_logs,
    patch_v_2_templates_template_id,
)
from e2b.api.client_sync import get_api_client


def test_a_template_is_built_tagged_listed_and_deleted(tmp_path: Path) -> None:
    (tmp_path / "note").write_text("copied")
    recipe = Template(file_context_path=tmp_path).from_base_image().copy("note", "/srv/")
    name, log = f"t-{uuid4()}", list[str]()
    built = Template.build(
        recipe.run_cmd("seq 150; cp /srv/note /srv/ran"),
        name,
        on_build_logs=lambda it: log.append(it.message),
    )
    assert "150" in log
    Template.assign_tags(name, ["stable", "old"])
    Template.remove_tags(name, "old")
    with Sandbox.create(f"{name}:stable") as sandbox:
        assert sandbox.files.read("/srv/ran") == "copied"
    assert sorted(it.tag for it in Template.get_tags(built.template_id)) == ["default", "stable"]
    assert Template.get_info(name).template_id == built.template_id
    assert built.template_id in [it.template_id for it in Template.list().next_items()]
    assert [it.build_id for it in Template.list_builds(name).next_items()] == [built.build_id]

    client = get_api_client(e2b.ConnectionConfig())
    public = models.TemplateUpdateRequest(public=True)
    answers = [
        patch_v_2_templates_template_id.sync(name, client=client, body=public),
        get_templates_template_id.sync(name, client=client),
        get_templates_template_id_builds_build_id_logs.sync(name, built.build_id, client=client),
        get_templates_template_id_tags_count.sync(name, client=client),
        get_templates_template_id_tags_exists.sync(name, client=client, tag="stable"),
        get_templates_template_id_tags_groups.sync(name, client=client),
        get_templates_template_id_tags_tag_assignments.sync(name, "stable", client=client),
        get_default_templates.sync(client=client),
    ]
    assert not any(answer is None or isinstance(answer, models.Error) for answer in answers)
    assert [Template.exists(name), Template.delete(name), Template.exists(name)] == [
        True,
        True,
        False,
    ]


def test_a_failed_build_says_why() -> None:
    with pytest.raises(e2b.BuildException, match="exited with 3"):
        Template.build(Template().from_base_image().run_cmd("exit 3"), f"t-{uuid4()}")


def test_a_secret_has_versions() -> None:
    name = f"s-{uuid4()}"
    Secret.create(name, "one")
    Secret.update(name, "two")
    assert Secret.get_info(name).version == 2
    assert name in [it.name for it in Secret.list().next_items()]
    Secret.destroy(name)
    assert not Secret.exists(name)


def test_a_sandbox_is_refreshed_and_measured_among_many(sync_sandbox: Sandbox) -> None:
    client, id = get_api_client(e2b.ConnectionConfig()), sync_sandbox.sandbox_id
    before, longer = sync_sandbox.get_info().end_at, models.SandboxRefreshRequest(duration=3000)
    post_sandboxes_sandbox_id_refreshes.sync_detailed(id, client=client, body=longer)
    assert sync_sandbox.get_info().end_at > before
    measured = get_sandboxes_metrics.sync(client=client, sandbox_ids=[id])
    assert isinstance(measured, models.SandboxesWithMetrics)
    assert id in measured.to_dict()["sandboxes"]
