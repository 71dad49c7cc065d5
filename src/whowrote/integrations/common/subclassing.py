"""Subclasses objects that their framework copies or finds by class, where a `Proxy` cannot work."""

import functools


@functools.cache
def mixed_in(watched: type, kind: type, **attributes: object) -> type:
    """Return a subclass of `kind`, with the same name, in which `watched`'s methods come first."""
    bases = (watched,) if issubclass(watched, kind) else (watched, kind)
    return type(kind.__name__, bases, attributes)
