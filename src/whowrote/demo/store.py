"""A memory that two processes share: one text file for each key, in the demo's home."""

from collections.abc import Iterator, MutableMapping
from pathlib import Path

import whowrote
from whowrote.settings import load_settings


class Notes(MutableMapping[str, str]):
    """The demo's notes. To simulate a failure, a file named `busy` makes the next write raise."""

    @property
    def folder(self) -> Path:
        return Path(load_settings().home, "notes")

    def __getitem__(self, key: str) -> str:
        try:
            return (self.folder / f"{key}.txt").read_text()
        except FileNotFoundError:
            raise KeyError(key) from None

    def __setitem__(self, key: str, value: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if (self.folder / "busy").exists():
            (self.folder / "busy").unlink()
            raise RuntimeError("the store is busy")
        (self.folder / f"{key}.txt").write_text(value)

    def __delitem__(self, key: str) -> None:
        (self.folder / f"{key}.txt").unlink()

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(path.stem for path in self.folder.glob("*.txt")))

    def __len__(self) -> int:
        return len(list(self.folder.glob("*.txt")))


notes = whowrote.watch(Notes(), name="notes")
