"""Checkpoints as signed notes, by c2sp.org/tlog-checkpoint and c2sp.org/signed-note.

Keys are spelled as Go's `golang.org/x/mod/sumdb/note` spells them, so its tools can read both.
"""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from whowrote.errors import UsageError

_ED25519 = b"\x01"
_PRIVATE = "PRIVATE+KEY+"
_KEY = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+([A-Za-z0-9+/]{44})").fullmatch
_NOTE = re.compile(
    r"(?P<text>(?P<origin>.+)\n(?P<size>0|[1-9][0-9]{0,18})\n(?P<root>[A-Za-z0-9+/]{43}=)\n"
    r"(?:.+\n)*)\n(?P<signatures>(?:— [^\s+]+ (?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/=]{4})?\n)+)"
).fullmatch


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _parse_key(text: str) -> tuple[str, bytes, bytes] | None:
    """Return the key's name, its id and its 32 bytes."""
    if (match := _KEY(text)) is None or not (data := b64decode(match[3])).startswith(_ED25519):
        return None
    return match[1], bytes.fromhex(match[2]), data[1:]


class PublicKey(NamedTuple):
    name: str
    data: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if (parts := _parse_key(text.strip())) and (key := cls(parts[0], parts[2])).id == parts[1]:
            return key
        raise UsageError(
            "That is not a public key. Give the whole of the one that `whowrote attest` printed, "
            "which looks like whowrote/1f…+5c…+AR…"
        )

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.data).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{_base64(_ED25519 + self.data)}"


class SigningKey:
    def __init__(self, name: str, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(name, self._key.public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str, source: str) -> Self:
        """Parse a signing key.

        An error names the `source` of the text, and never quotes the text.
        """
        parts = _parse_key(text.strip().removeprefix(_PRIVATE))
        if parts and (key := cls(parts[0], parts[2])).public.id == parts[1]:
            return key
        raise UsageError(
            f"{source} does not hold a signing key. One starts with {_PRIVATE}, and "
            "`whowrote attest --new-key` makes one."
        )

    def secret(self) -> str:
        seed = _base64(_ED25519 + self._key.private_bytes_raw())
        return f"{_PRIVATE}{self.public.name}+{self.public.id.hex()}+{seed}"

    def sign(self, size: int, root: bytes) -> str:
        """Return the signed checkpoint of a tree. The key's name is the checkpoint's origin."""
        name = self.public.name
        text = f"{name}\n{size}\n{_base64(root)}\n"
        return f"{text}\n— {name} {_base64(self.public.id + self._key.sign(text.encode()))}\n"


class SignedCheckpoint(NamedTuple):
    origin: str
    size: int
    root: bytes
    text: str  # what is signed
    signatures: list[tuple[str, bytes]]  # each with the name of its key

    @classmethod
    def parse(cls, note: str) -> Self:
        """Parse an attestation, ignoring line ends and surrounding space, which mail may change."""
        if match := _NOTE(note.replace("\r\n", "\n").strip() + "\n"):
            with suppress(ValueError):
                lines = (line.split(" ") for line in match["signatures"].splitlines())
                signatures = [(name, b64decode(signature)) for _, name, signature in lines]
                size, root = int(match["size"]), b64decode(match["root"])
                return cls(match["origin"], size, root, match["text"], signatures)
        raise UsageError(
            "That is not an attestation. Give one as `whowrote attest` printed it: a name, a "
            "number, a hash, an empty line and a signature."
        )

    def is_signed_by(self, key: PublicKey) -> bool:
        """Say whether this key signed the note.

        Other signatures, such as a witness's, are ignored.
        """
        verifier = Ed25519PublicKey.from_public_bytes(key.data)
        for name, signature in self.signatures:
            if (name, signature[:4]) == (key.name, key.id):
                with suppress(InvalidSignature):
                    verifier.verify(signature[4:], self.text.encode())
                    return True
        return False
