"""Dense vectors as text, for a write's options: the 32-bit floats that stores keep, in base64."""

import binascii
import struct
from typing import Any


def pack(vector: Any) -> str:
    if hasattr(vector, "astype"):
        data = vector.astype("<f4", copy=False).tobytes()
    else:
        data = struct.pack(f"<{len(vector)}f", *vector)
    return binascii.b2a_base64(data, newline=False).decode()


def unpack(text: str) -> list[float]:
    data = binascii.a2b_base64(text)
    return list(struct.unpack(f"<{len(data) // 4}f", data))
