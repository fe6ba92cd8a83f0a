"""Python as it is written anywhere else."""

import asyncio
import http.client
import importlib
import importlib.metadata
import importlib.resources
import socket
import urllib.request
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import httpx
import requests
from sandplug_guest import plugin, tool

plugin(capabilities=["http", "secrets"])

SESSION = requests.Session()


def with_http_client(url, body):
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = kind(parts.netloc, timeout=2)
    connection.request("POST" if body else "GET", parts.path, body)
    return connection.getresponse().read().decode()


async def with_async_httpx(url, body):
    async with httpx.AsyncClient(timeout=2) as client:
        return (await client.request("POST" if body else "GET", url, content=body)).text


CLIENTS = {
    "urllib": lambda url, body: urllib.request.urlopen(url, body, 2).read().decode(),
    "http.client": with_http_client,
    "requests": lambda url, body: (
        SESSION.request(
            "POST" if body else "GET", url, data=body and iter([body[:1], body[1:]]), timeout=2
        ).text
    ),
    "httpx": lambda url, body: (
        httpx.request("POST" if body else "GET", url, content=body, timeout=2).text
    ),
    "async httpx": lambda url, body: asyncio.run(with_async_httpx(url, body)),
}


@tool
def fetch(client: str, url: str, times: int = 1, body: str | None = None) -> list[str]:
    """The different pages that a client gets."""
    return sorted({CLIENTS[client](url, body and body.encode()) for _ in range(times)})


@tool
async def in_tokyo(times: list[str]) -> list[str]:
    """Converts times, each in a task."""

    async def convert(time):
        await asyncio.sleep(0.01)
        zone = await asyncio.to_thread(ZoneInfo, "Asia/Tokyo")
        return datetime.fromisoformat(time).astimezone(zone).isoformat()

    return await asyncio.gather(*map(convert, times))


@tool
def files() -> list[object]:
    """Reads what was not loaded when the plugin was built."""
    here = Path(__file__).parent
    return [
        (importlib.resources.files("greetings") / "data" / "hello.txt").read_text(),
        Path("prompt.txt").read_text(),
        sorted(path.name for path in here.glob("*.txt")),
        importlib.import_module("greetings.la" + "te").ANSWER,
        "東".encode("shift_" + "jis").hex(),
        importlib.metadata.metadata("requests")["Name"],
    ]


@tool
def other_protocol(port: int) -> None:
    """Speaks what is not HTTP."""
    socket.create_connection(("127.0.0.1", port)).sendall(b"PING\r\n")
