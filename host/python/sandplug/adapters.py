"""A plugin's tools, in the forms that models and agent frameworks take."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from . import DeadlineError, InputError, Instance, Plugin, Tool, ToolError, TrapError

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


def openai_tools(plugin: Plugin) -> list[dict[str, Any]]:
    """For the `tools` of OpenAI's Chat Completions. Each `function` also suits Gemini."""
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": deepcopy(tool.portable_input_schema),
            },
        }
        for tool in plugin.tools
    ]


def anthropic_tools(plugin: Plugin) -> list[dict[str, Any]]:
    """For the `tools` of Anthropic's Messages."""
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "input_schema": deepcopy(tool.portable_input_schema),
        }
        for tool in plugin.tools
    ]


def langchain_tools(instance: Instance) -> list["BaseTool"]:
    """For a LangChain agent, sync or async. The model reads a tool's failure, and can try again."""
    from langchain_core.tools import StructuredTool, ToolException

    @contextmanager
    def for_the_model() -> Iterator[None]:
        try:
            yield
        except (InputError, ToolError, DeadlineError, TrapError) as error:
            raise ToolException(f"{error.code}: {error}") from error

    def adapt(tool: Tool) -> StructuredTool:
        def call(**input: object) -> object:
            with for_the_model():
                return instance.call(tool.name, input)

        async def acall(**input: object) -> object:
            with for_the_model():
                return await instance.acall(tool.name, input)

        return StructuredTool(
            name=tool.name,
            description=tool.description,
            args_schema=deepcopy(tool.portable_input_schema),
            func=call,
            coroutine=acall,
            handle_tool_error=True,
        )

    return [adapt(tool) for tool in instance.plugin.tools]
