"""The Merkle tree of RFC 9162, section 2.1, computed as its leaves stream past."""

from hashlib import sha256


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class MerkleTree:
    """A Merkle tree that keeps only the root of each full subtree, so its memory is logarithmic."""

    def __init__(self) -> None:
        self.size = 0
        self._subtrees: list[bytes] = []  # the largest comes first

    def add(self, leaf: bytes) -> None:
        node, size = sha256(b"\x00" + leaf).digest(), self.size
        while size & 1:
            node, size = _parent(self._subtrees.pop(), node), size >> 1
        self._subtrees.append(node)
        self.size += 1

    @property
    def root(self) -> bytes:
        if not self._subtrees:
            return sha256().digest()
        *larger, node = self._subtrees
        for left in reversed(larger):
            node = _parent(left, node)
        return node
