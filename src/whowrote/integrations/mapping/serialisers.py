"""Teaches serialisers that go by a value's exact type to write a copy of a watched dict.

Each has a hook for the types that it does not know. The hook is given the watched dict and returns
`copy()`, which is a recorded read with nothing suspended in it. Other values are written as before.
"""

import functools
import json.encoder
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NoReturn

Hook = Callable[[Any], Any]

#: A module, its function, and the parameter that takes the hook. LangGraph's checkpointers use
#: ormsgpack.
_COMPILED = (
    ("orjson", "dumps", "default"),
    ("ormsgpack", "packb", "default"),
    ("msgspec", "to_builtins", "enc_hook"),
    ("msgspec.json", "encode", "enc_hook"),
    ("msgspec.msgpack", "encode", "enc_hook"),
)


def teach_serialisers(kind: type) -> None:
    _teach_json(kind)
    _teach_compiled(kind)
    _teach_yaml(kind)


def _copy_or(kind: type[Any], hook: Hook, value: Any) -> Any:
    return value.copy() if type(value) is kind else hook(value)


@functools.cache
def _teach_json(kind: type) -> None:
    """Make the C encoder of `json` write a watched dict, whatever `default=` it is given.

    The encoder in Python goes by `isinstance`, and needs no help.
    """
    encoding: Any = json.encoder
    make_encoder = encoding.c_make_encoder

    def make(markers: Any, default: Hook, *options: Any) -> Any:
        return make_encoder(markers, functools.partial(_copy_or, kind, default), *options)

    if make_encoder is not None:
        encoding.c_make_encoder = make


@functools.cache
def _teach_compiled(kind: type) -> None:
    """Wrap each one that is installed. They are small, and the program may import them later."""
    for module, name, parameter in _COMPILED:
        with suppress(ImportError, AttributeError):
            setattr(import_module(module), name, _WithHook(f"{module}:{name}", parameter, kind))


class _WithHook:
    """A compiled function, with the hook put before the caller's own.

    It is not a function, as that would be bound to `self` where a class has it as an attribute.
    """

    def __init__(self, name: str, parameter: str, kind: type) -> None:
        self._name, self._parameter, self._kind = name, parameter, kind
        self._encode = resolve_name(name)
        functools.update_wrapper(self, self._encode)

    def _before(self, given: Hook | None) -> Hook:
        return functools.partial(_copy_or, self._kind, _refuse if given is None else given)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 1:
            return self._encode(args[0], self._before(args[1]), *args[2:], **kwargs)
        kwargs[self._parameter] = self._before(kwargs.get(self._parameter))
        return self._encode(*args, **kwargs)

    def __reduce__(self) -> Any:
        """Pickle the function's name, which can be loaded without whowrote."""
        return resolve_name, (self._name,)


def _refuse(value: object) -> NoReturn:
    """Raise what msgspec raises with no hook. The other libraries put their own error in front."""
    raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")


def _teach_yaml(kind: type) -> None:
    """Make PyYAML write a watched dict, if the application has imported it.

    `add_representer` would give a dumper a table of its own, and so hide later registrations.
    """
    for name in "Dumper", "SafeDumper":
        if dumper := getattr(sys.modules.get("yaml.dumper"), name, None):
            dumper.yaml_representers[kind] = lambda to, it: to.represent_data(it.copy())
