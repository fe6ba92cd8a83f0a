"""Completions and symbols, from any language server."""

import json
from typing import Any

from wit_world.imports import language_servers
from wit_world.imports.language_servers import Completion as Completion
from wit_world.imports.language_servers import Definition as Definition

from ._host import Handle, host_call, optional, text, unsigned
from ._values import encode


class LanguageServer(Handle[language_servers.LanguageServer]):
    """A running server. Closing it ends it. Relative paths start at its root."""

    @host_call
    def open_file(self, path: str, language: str, content: str | None = None) -> None:
        """Tells it a file's text, or with none what is on disk. `language` is such as
        `python`.
        """
        self._live.open_file(text(path), text(language), optional(text, content))

    @host_call
    def close_file(self, path: str) -> None:
        """Has it go by the file on disk again."""
        self._live.close_file(text(path))

    @host_call
    def completions(self, path: str, line: int, column: int) -> list[Completion]:
        """What could be typed at a line and a UTF-16 column, both from 0."""
        return self._live.completions(text(path), unsigned(line), unsigned(column))

    @host_call
    def document_symbols(self, path: str) -> list[Definition]:
        """What a file defines, at any depth."""
        return self._live.document_symbols(text(path))

    @host_call
    def workspace_symbols(self, query: str) -> list[Definition]:
        """What the project defines under a name like `query`."""
        return self._live.workspace_symbols(text(query))

    @host_call
    def request(self, method: str, params: object = None) -> Any:  # noqa: ANN401
        """Any other request of the protocol."""
        return json.loads(self._live.request(text(method), encode(params)))
