"""Has each library come up with 42."""

import anthropic
import bs4
import dateutil.parser
import httpx
import jinja2
import jsonschema
import openai
import requests
import yaml
from pydantic import BaseModel, Field, HttpUrl
from sandplug_guest import plugin, tool

plugin(capabilities=["http"])

ASK = [{"role": "user", "content": "What is it?"}]


class Step(BaseModel):
    size: int = Field(gt=0)


class Plan(BaseModel):
    source: HttpUrl
    steps: list[Step]


def with_openai(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    return client.chat.completions.create(model="m", messages=ASK).choices[0].message.content


def with_anthropic(url):
    client = anthropic.Anthropic(base_url=url, api_key="none")
    return client.messages.create(model="m", max_tokens=9, messages=ASK).content[0].text


LIBRARIES = {
    "anthropic": with_anthropic,
    "beautifulsoup4": lambda _: (
        bs4.BeautifulSoup("<p><b>42</b>", "html.parser").select("p b")[0].text
    ),
    "httpx": lambda url: httpx.get(url).text,
    "jinja2": lambda _: jinja2.Template("{{ n * 7 }}").render(n=6),
    "jsonschema": lambda _: (
        next(jsonschema.Draft202012Validator({"const": 1}).iter_errors(42)).instance
    ),
    "openai": with_openai,
    "pydantic": lambda _: Step.model_validate_json('{"size": "42"}').size,
    "python-dateutil": lambda _: dateutil.parser.parse("3 May 2024, 9:42 pm").minute,
    "pyyaml": lambda _: yaml.safe_load("a: [42]")["a"][0],
    "requests": lambda url: requests.get(url).text,
}


@tool
def call(library: str, url: str) -> str:
    """Calls one."""
    return str(LIBRARIES[library](url))


@tool
def reverse(plan: Plan) -> Plan:
    """Takes and gives a model."""
    return Plan(source=plan.source, steps=plan.steps[::-1])
