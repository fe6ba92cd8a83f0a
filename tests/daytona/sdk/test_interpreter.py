"""The code interpreter."""

import base64

import pytest
from daytona import v2

pytestmark = pytest.mark.anyio


async def test_variables_survive_an_error_and_a_timeout(sandbox: v2.AsyncSandbox) -> None:
    first = await sandbox.run_code("n = 20; print('é'); n / 0", language="python")
    assert first.error is not None
    assert (first.logs.stdout, first.error.name) == ("é\n", "ZeroDivisionError")
    await sandbox.run_code("while True: pass", language="python", timeout=1)
    [value] = (await sandbox.run_code("n + 1", language="python")).results
    assert (value.text, value.is_main_result) == ("21", True)


async def test_a_result_spans_frames(sandbox: v2.AsyncSandbox) -> None:
    rich = "display(type('R', (), {'_repr_png_': lambda _: bytes(5000)})())"
    [shown] = (await sandbox.run_code(rich, language="python", isolated=True)).results
    assert (base64.b64decode(shown.png or ""), shown.is_main_result) == (bytes(5000), False)


async def test_a_context_is_listed_and_deleted(sandbox: v2.AsyncSandbox) -> None:
    context = await sandbox.interpreter.create_context(language="python", cwd="/tmp")
    assert (await context.run("import os; os.getcwd()")).results[0].text == "'/tmp'"
    assert [each.context_id for each in await sandbox.interpreter.list_contexts()] == [
        context.context_id
    ]
    await sandbox.interpreter.delete_context(context)
    assert await sandbox.interpreter.list_contexts() == []
