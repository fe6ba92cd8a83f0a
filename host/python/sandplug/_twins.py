"""Makes a blocking method, and its twin for asyncio, from one that describes a request."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from ._bridge import Request

S = TypeVar("S")
P = ParamSpec("P")
T = TypeVar("T")


def blocking(describe: Callable[Concatenate[S, P], Request[T]]) -> Callable[Concatenate[S, P], T]:
    @functools.wraps(describe)
    def method(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return describe(self, *args, **kwargs).wait()

    # For `help`, which shows what the method gives and not how.
    annotations = describe.__annotations__
    annotations["return"] = next(iter(get_args(annotations["return"])), Any)
    return method


def twin(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    describe: Callable[Concatenate[S, P], Request[T]] = vars(method)["__wrapped__"]

    @functools.wraps(describe)
    async def async_method(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await describe(self, *args, **kwargs).await_()

    async_method.__name__ = f"a{describe.__name__}"
    return async_method
