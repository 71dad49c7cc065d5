"""Dense vectors as text, for a write's options: the 32-bit floats that stores keep, in base64."""

from functools import lru_cache
from struct import Struct
from typing import Any

import msgspec


@lru_cache(maxsize=64)
def _floats(count: int) -> Struct:
    return Struct(f"<{count}f")


def pack(vector: Any) -> str:
    if hasattr(vector, "astype"):
        data = vector.astype("<f4", copy=False).tobytes()
    else:
        data = _floats(len(vector)).pack(*vector)
    return str(msgspec.to_builtins(data))


def unpack(text: str) -> list[float]:
    data = msgspec.convert(text, bytes)
    return list(_floats(len(data) // 4).unpack(data))
