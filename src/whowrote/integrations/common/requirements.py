"""The checks that an adapter makes in `watch`, so that it never silently records too little."""

import functools
import inspect
from collections.abc import Mapping
from importlib import metadata

from packaging.version import InvalidVersion, Version

from whowrote.errors import UsageError


@functools.cache
def _version_of(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:  # as in a frozen program. The hooks are still checked
        return None


def require_version(distribution: str, lowest: str) -> None:
    """Refuse a library that is older than the adapter supports."""
    installed = _version_of(distribution)
    try:
        is_older = installed is not None and Version(installed).release < Version(lowest).release
    except InvalidVersion:
        return
    if is_older:
        raise UsageError(
            f"whowrote needs {distribution} {lowest} or later, and {installed} is installed. "
            f"Upgrade it with: pip install '{distribution}>={lowest}'"
        )


def require_hooks(distribution: str, owner: object, hooks: Mapping[str, str]) -> None:
    """Refuse a library that lacks an attribute which the adapter relies on.

    `hooks` gives each attribute's name. For a method, it also gives the parameters that the
    adapter reads, with spaces between them.
    """
    for name, parameters in hooks.items():
        if not hasattr(owner, name):
            raise _unsupported(distribution, owner, name)
        if parameters:
            declared = getattr(type(owner), name, None)  # a patched instance hides the parameters
            known = inspect.signature(declared or getattr(owner, name)).parameters
            if any(each.kind is each.VAR_POSITIONAL for each in known.values()):
                continue  # a wrapper, which does not say what it takes
            for parameter in parameters.split():
                if parameter not in known:
                    raise _unsupported(distribution, owner, f"{name}({parameter}=)")


def _unsupported(distribution: str, owner: object, hook: str) -> UsageError:
    kind = owner if isinstance(owner, type) else owner.__class__
    library = " ".join(filter(None, (distribution, _version_of(distribution))))
    return UsageError(
        f"{library} has no {kind.__name__}.{hook}, without which whowrote would miss reads or "
        "writes. Upgrade whowrote, or install the version that `whowrote doctor` names as tested."
    )
