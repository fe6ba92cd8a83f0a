import asyncio
import json

import pytest
from agents import FunctionTool
from google.genai.types import FunctionDeclaration
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from sandplug import SandplugError
from sandplug.adapters import anthropic_tools, langchain_tools, openai_tools


class Model(GenericFakeChatModel):
    """LangChain's fake, which does not take tools by itself."""

    def bind_tools(self, tools, **_):
        offered = {it["function"]["name"]: it for it in map(convert_to_openai_tool, tools)}
        assert offered["exec"]["function"]["parameters"]["required"] == ["command"]
        return self


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_reads_a_failure_and_goes_on(instance, is_async):
    calls = [
        ("exec", {"command": 7}),
        ("write_file", {"path": "words", "text": "one two"}),
        ("exec", {"command": "wc -w < words"}),
    ]
    script = [
        AIMessage("", tool_calls=[{"id": str(n), "name": name, "args": args}])
        for n, (name, args) in enumerate(calls)
    ]
    agent = create_agent(Model(messages=iter([*script, "done"])), langchain_tools(instance))

    task = {"messages": [("user", "Count the words")]}
    messages = (asyncio.run(agent.ainvoke(task)) if is_async else agent.invoke(task))["messages"]
    failed, _, counted = (message for message in messages if message.type == "tool")
    assert (failed.status, failed.content[:11]) == ("error", "tool.input:")
    assert (json.loads(counted.content)["stdout"], messages[-1].content) == ("2\n", "done")


def test_plain_definitions_keep_each_schema(toolbox):
    assert "exec" in [tool.name for tool in toolbox.tools]
    for tool, openai, anthropic in zip(
        toolbox.tools, openai_tools(toolbox), anthropic_tools(toolbox), strict=True
    ):
        assert convert_to_openai_tool(anthropic) == openai
        assert anthropic["name"] == tool.name
        assert anthropic["input_schema"] == tool.portable_input_schema


def test_gemini_and_strict_mode_take_every_definition(toolbox):
    for function in (it["function"] for it in openai_tools(toolbox)):
        assert "workspace" in FunctionDeclaration(**function).parameters.properties
        strict = FunctionTool(function["name"], "", function["parameters"], None).params_json_schema
        assert strict["required"] == list(strict["properties"])


def test_a_setting_reaches_the_plugin_and_a_bad_one_stops_the_start(toolbox, policy):
    assert "result-size" in toolbox.settings_schema["properties"]
    with toolbox.start(policy, settings={"result-size": "1KiB"}) as instance:
        assert len(instance.call("exec", {"command": "seq 9999"})["stdout"]) < 1024
    with pytest.raises(SandplugError, match="no setting `size`"):
        toolbox.start(policy, settings={"size": 1})
