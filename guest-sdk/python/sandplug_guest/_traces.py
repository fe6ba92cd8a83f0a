"""Telling the author about an exception."""

import re
import traceback
from pathlib import PurePath

from ._errors import BY_KIND, SandplugError
from ._runtime.sockets import RequestError

_MACHINERY = (str(PurePath(__file__).parent), "<frozen importlib", "/python/importlib/")


def explain(error: BaseException) -> SandplugError:
    """The failure that an exception stands for: the first of ours among its causes, if any."""
    causes = [error]
    while (cause := causes[-1].__cause__) and cause not in causes:
        causes.append(cause)
    message = ": ".join(str(cause) or type(cause).__name__ for cause in causes)
    for cause in causes:
        if isinstance(cause, SandplugError):
            notes = [note for it in causes for note in getattr(it, "__notes__", ())]
            failure = BY_KIND.get(cause.kind, SandplugError)
            return failure(str(cause.code), "\n".join([message, *notes]))
    if request := _failed_request(error):
        return explain(request)
    return SandplugError("tool.failed", f"{message}\n{trace(error)}")


def _failed_request(error: BaseException) -> BaseException | None:
    """The host's failure behind an HTTP client's, which clients wrap without `from`."""
    chain = [error]
    while (link := chain[-1].__cause__ or chain[-1].__context__) and link not in chain:
        chain.append(link)
    return next((it.__cause__ for it in chain if isinstance(it, RequestError)), None)


def trace(error: BaseException) -> str:
    """Python's usual report, without the SDK's frames, and with paths as in the project."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        link.stack[:] = [it for it in link.stack if not it.filename.startswith(_MACHINERY)]
        link = link.__cause__ or link.__context__
    return re.sub(r'File "/\d+/', 'File "', "".join(report.format())).rstrip()
