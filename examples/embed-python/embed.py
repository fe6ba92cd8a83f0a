"""Runs a command through the toolbox: `python embed.py toolbox.wasm policy.toml`."""

import sys

from sandplug import Action, DeniedError, Host, Policy


def approve(action: Action) -> bool | str:
    return "nothing may be removed" if "rm " in action.target else True


plugin = Host().load(sys.argv[1])
with plugin.start(Policy.from_file(sys.argv[2]), approve=approve) as instance:
    print(instance.call("exec", {"command": "uname -s"})["stdout"], end="")
    try:
        instance.call("exec", {"command": "rm -r /tmp"})
    except DeniedError as error:
        print(error.code)
