"""Searches a text for many strings at once, at a cost that does not grow with their number.

Each string is filed under an anchor: a short slice of it, unique if possible. Only a string whose
anchor is in the text is then looked for whole.
"""

from collections.abc import Collection

_WIDTHS = 16, 8, 4, 2, 1
_SLICE_COST = 128  # slicing a whole text costs about as much as this many searches of it


class Substrings:
    def __init__(self) -> None:
        self._count = 0
        self._labels: dict[str, list[tuple[int, str]]] = {}
        self._anchors: dict[int, dict[str, list[str]]] = {width: {} for width in _WIDTHS}

    def add(self, part: str, label: str) -> None:
        """File a string that is not empty."""
        if part not in self._labels:
            self._labels[part] = []
            self._place_for(part).append(part)
        self._count += 1
        self._labels[part].append((self._count, label))

    def _place_for(self, part: str) -> list[str]:
        width = next(width for width in _WIDTHS if width <= len(part))
        anchors, taken = self._anchors[width], []
        for start in (len(part) - width, *range(0, len(part) - width, width)):
            if not (place := anchors.setdefault(part[start : start + width], [])):
                return place
            taken.append(place)
        return min(taken, key=len)

    def find(self, text: str) -> list[tuple[str, str]]:
        """Return each string that is in the text, with its label, in the order of filing."""
        found = [
            (order, part, label)
            for width, anchors in self._anchors.items()
            for anchor in _present(anchors, width, text)
            for part in anchors[anchor]
            if part in text
            for order, label in self._labels[part]
        ]
        return [(part, label) for _, part, label in sorted(found)]


def _present(anchors: Collection[str], width: int, text: str) -> set[str]:
    if len(anchors) <= _SLICE_COST:
        return {anchor for anchor in anchors if anchor in text}
    slices = (text[start : start + width] for start in range(len(text) - width + 1))
    return set(filter(anchors.__contains__, slices))
