from dataclasses import dataclass

from sandplug_guest import Sandbox, plugin, tool

plugin(capabilities=["sandboxes", "processes"])


@dataclass
class Count:
    words: int


@tool
def count(text: str) -> Count:
    """Counts the words in a text.

    Args:
        text: The text to count.
    """
    with Sandbox.create() as sandbox:
        result = sandbox.commands.run(["wc", "-w"], stdin=text)
        return Count(words=int(result.stdout))
