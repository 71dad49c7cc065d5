import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from anthropic.lib.tools import ToolError
from anthropic.tools.memory import (
    BetaAsyncLocalFilesystemMemoryTool,
    BetaLocalFilesystemMemoryTool,
)
from deepagents.backends import FilesystemBackend, StoreBackend
from langgraph.store.memory import InMemoryStore

from whowrote.testing import Driver


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@contextmanager
def read_only_disk():
    """Tests may run as root, whom no file's mode stops."""
    real = os.open

    def refuse(path, flags, *args, **kwargs):
        if flags & os.O_CREAT and "/home/" not in os.fspath(path).rpartition("test_")[2]:
            raise PermissionError(13, "Permission denied")
        return real(path, flags, *args, **kwargs)

    with mock.patch("os.open", refuse):
        yield


class FolderDriver(Driver):
    """Unwatched, a folder is used through `pathlib`."""

    def open(self):
        (folder := self.new_path()).mkdir()
        return folder

    def put(self, store, key, text):
        if isinstance(store, Path):
            os.close(os.open(store / key, os.O_CREAT))
            (store / key).write_bytes(text.encode())
        else:
            store[key] = text

    def _texts(self, store):
        is_plain = isinstance(store, Path)
        return {k: v.decode() for k, v in sorted(contents(store).items())} if is_plain else store

    def get(self, store, key):
        return self._texts(store).get(key)

    def search(self, store, words):
        return list(self._texts(store).values())

    def delete(self, store, key):
        if isinstance(store, Path) and (store / key).exists():
            (store / key).unlink()
        else:
            del self._texts(store)[key]

    def misuse(self, store):
        self.delete(store, "never stored")

    def dump(self, store):
        return contents(store)

    def failing(self, store):
        return read_only_disk()


def _text_in(view):
    return "\n".join(line.partition("\t")[2] for line in view.split("\n")[1:])


def _paths_in(listing):
    return sorted(line.partition("\t")[2] for line in listing.split("\n")[2:])


class MemoryToolDriver(Driver):
    """The tool will not create a file twice, so `put` replaces the text that is there."""

    def open(self):
        return BetaLocalFilesystemMemoryTool(str(self.new_path()))

    def _put(self, store, key, text):
        path, file = f"/memories/{key}", Path(store.memory_root, key)
        if file.exists():
            old = file.read_text()
            return {"command": "str_replace", "path": path, "old_str": old, "new_str": text}
        return {"command": "create", "path": path, "file_text": text}

    def put(self, store, key, text):
        return store.call(self._put(store, key, text))

    def get(self, store, key):
        try:
            return _text_in(store.call({"command": "view", "path": f"/memories/{key}"}))
        except ToolError:
            return None

    def search(self, store, words):
        paths = _paths_in(store.call({"command": "view", "path": "/memories"}))
        texts = (self.get(store, path.removeprefix("/memories/")) for path in paths)
        return list(filter(None, texts))

    def delete(self, store, key):
        return store.call({"command": "delete", "path": f"/memories/{key}"})

    def misuse(self, store):
        return store.call({"command": "create", "path": "/elsewhere", "file_text": "x"})

    def dump(self, store):
        return contents(Path(store.memory_root))

    def failing(self, store):
        return read_only_disk()


class AsyncMemoryToolDriver(MemoryToolDriver):
    def open(self):
        (folder := self.new_path()).joinpath("memories").mkdir(parents=True, mode=0o700)
        return BetaAsyncLocalFilesystemMemoryTool(str(folder))

    async def put(self, store, key, text):
        return await store.call(self._put(store, key, text))

    async def get(self, store, key):
        try:
            return _text_in(await store.call({"command": "view", "path": f"/memories/{key}"}))
        except ToolError:
            return None

    async def search(self, store, words):
        paths = _paths_in(await store.call({"command": "view", "path": "/memories"}))
        texts = [await self.get(store, path.removeprefix("/memories/")) for path in paths]
        return list(filter(None, texts))


class FilesystemBackendDriver(Driver):
    def open(self):
        (folder := self.new_path()).mkdir()
        return FilesystemBackend(folder, virtual_mode=True)

    def put(self, store, key, text):
        return store.write(f"/{key}", text)

    def get(self, store, key):
        data = store.read(f"/{key}").file_data
        return data and data["content"]

    def search(self, store, words):
        paths = [entry["path"] for entry in store.ls("/").entries]
        return [each.content.decode() for each in store.download_files(paths) if each.content]

    def delete(self, store, key):
        return store.delete(f"/{key}")

    def misuse(self, store):
        return store.write("/../outside", "x") if hasattr(store, "cwd") else store.read()

    def dump(self, store):
        return contents(store.cwd)

    def failing(self, store):
        return read_only_disk()


class StoreBackendDriver(FilesystemBackendDriver):
    def open(self):
        return StoreBackend(store=InMemoryStore(), namespace=lambda _: ("files",))

    def dump(self, store):
        return {item.key: item.value["content"] for item in store._store.search(("files",))}

    def failing(self, store):
        def apply(_, puts):
            if puts:
                raise PermissionError("read-only")

        return mock.patch.object(InMemoryStore, "_apply_put_ops", apply)
