"""The code interpreter, through E2B's SDK for it."""

import base64
from collections.abc import Iterator

import pytest
from e2b import TimeoutException
from e2b_code_interpreter.code_interpreter_sync import Sandbox


@pytest.fixture
def notebook() -> Iterator[Sandbox]:
    with Sandbox.create() as sandbox:
        yield sandbox


def test_cells_share_variables_through_an_error_and_a_timeout(notebook: Sandbox) -> None:
    assert "".join(notebook.run_code("n = 20; print('é')").logs.stdout) == "é\n"
    error = notebook.run_code("n / 0").error
    assert error is not None
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    with pytest.raises(TimeoutException):
        notebook.run_code("while True: pass", timeout=1)
    assert notebook.run_code("n + 1").text == "21"


def test_a_result_has_each_of_its_formats(notebook: Sandbox) -> None:
    rich = "type('R', (), {'_repr_html_': lambda _: '<b>', '_repr_png_': lambda _: b'\\xff'})()"
    [result] = notebook.run_code(rich).results
    assert (result.is_main_result, result.html) == (True, "<b>")
    assert base64.b64decode(result.png or "") == b"\xff"


def test_a_context_is_listed_restarted_and_removed(notebook: Sandbox) -> None:
    context = notebook.create_code_context(cwd="/tmp")
    assert notebook.run_code("import os; os.getcwd()", context=context).text == "'/tmp'"
    notebook.restart_code_context(context)
    assert notebook.run_code("os", context=context).error is not None
    assert context.id in [each.id for each in notebook.list_code_contexts()]
    notebook.remove_code_context(context)
    assert context.id not in [each.id for each in notebook.list_code_contexts()]
