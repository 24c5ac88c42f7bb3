"""Runs the cases that a package declares in its `_probes` module."""

import importlib.util
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ._names import Names
from ._surface import UnreadableError, load
from ._values import record


def probes(root: ModuleType, names: Names) -> Iterator[dict[str, Any]]:
    parent, dot, last = root.__name__.rpartition(".")
    in_package = "__path__" in vars(root)
    home = f"{root.__name__}._probes" if in_package else f"{parent}{dot}_{last}_probes"
    if not importlib.util.find_spec(home):
        return
    for name, probe in sorted(vars(load(home)).items()):
        if inspect.isfunction(probe) and probe.__module__ == home and not name.startswith("_"):
            try:
                inspect.signature(probe).bind()
            except TypeError:
                raise UnreadableError(
                    f"the probe {home}.{name} takes arguments. "
                    "If it is a helper, start its name with an underscore."
                ) from None
            yield {"name": name, **_outcome(probe, names)}


def _outcome(probe: Any, names: Names) -> dict[str, Any]:
    try:
        answer = probe()
        if inspect.isawaitable(answer) or inspect.isasyncgen(answer):
            import asyncio

            answer = asyncio.run(_awaited(answer))
        return {"answer": record(answer, names, answer=True)}
    except (Exception, SystemExit) as error:
        # A caller cannot catch a private class by name, so the nearest public one is recorded.
        public = next(cls for cls in type(error).__mro__ if "._" not in f".{names.of(cls)}")
        code = record(getattr(error, "code", None), names, answer=True)
        return {"raises": names.mention(public), "code": code}


async def _awaited(answer: Any) -> Any:
    return [item async for item in answer] if inspect.isasyncgen(answer) else await answer
