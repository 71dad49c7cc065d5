"""For objects that their framework copies or finds by class, which a `Proxy` would defeat."""

import functools


@functools.cache
def mixed_in(watched: type, kind: type, **attributes: object) -> type:
    """Return a class named as `kind`, with `watched`'s methods over all that `kind` overrides."""
    bases = (watched,) if issubclass(watched, kind) else (watched, kind)
    return type(kind.__name__, bases, attributes)
