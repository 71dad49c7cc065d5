"""The `WHOWROTE_*` settings, read once from the environment."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from whowrote.errors import UsageError

Seconds = Annotated[float, msgspec.Meta(ge=0, le=10**9)]
Names = tuple[str, ...]  # in a variable, with commas between them
LOCAL_PAGES = "http://127.0.0.1:4318"  # where `whowrote serve` listens by default
TRACE_ID = "{trace_id}"
_IS_ADDRESS = re.compile(r"https?://(?:[^\s/\[\]]|\[[0-9a-fA-F:.]+\])+(?:/\S*)?").fullmatch


class Settings(msgspec.Struct, frozen=True):
    """The settings. Each field is the variable `WHOWROTE_<FIELD>`, as in docs/reference.md."""

    home: str = ".whowrote"
    endpoint: str | None = None
    suspensions_endpoint: str | None = None
    ledger: str | None = None
    token: str | None = None
    read_token: str | None = None
    admin_token: str | None = None
    digest_key: str | None = None
    operator: str | None = None
    signing_key: str | None = None
    strict: bool | None = None
    content: bool = True
    trusted: Names = ()
    service_users: Names = ()
    grace: Seconds = 300.0
    skew: Seconds = 0.25
    export_delay: Seconds = 5.0
    sync_interval: Seconds = 1.0
    journal_limit: Annotated[int, msgspec.Meta(ge=0)] = 1 << 30
    pages_url: str | None = None
    trace_url: str | None = None
    webhook_url: str | None = None
    webhook_secret: str | None = None

    @property
    def journals(self) -> Path:
        return Path(self.home, "journal")

    @property
    def ledger_url(self) -> str:
        return self.ledger or str(Path(self.home, "ledger.db"))

    @property
    def silence(self) -> float:
        """Seconds without a watermark after which a producer has fallen silent."""
        return min(max(self.grace, 2.0), 15.0)

    def pages(self, default: str = LOCAL_PAGES) -> str:
        """Return the address of the pages. It leaves out any password that the setting has."""
        given = urlsplit(self.pages_url or self.endpoint or default)
        path = given.path.rstrip("/").removesuffix("/v1/logs")
        return f"{given.scheme}://{given.netloc.rpartition('@')[2]}{path}"

    def page_of_turn(self, turn: str) -> str:
        return f"{self.pages()}/turns/{turn}"

    def page_of_trace(self, trace: str) -> str | None:
        """Return the address of a trace in the user's own tracing backend, if that is set."""
        return self.trace_url.replace(TRACE_ID, trace) if self.trace_url else None

    def __repr__(self) -> str:
        return f"Settings(home={self.home!r})"  # the other fields may hold secrets


def load_settings(
    environ: Mapping[str, str] = os.environ, folder: str = "", /, **overrides: Any
) -> Settings:
    """Read the environment. An override that is not None wins over it.

    Relative paths start from `folder`, which is by default the working directory.
    """
    given = {name: value for name, value in overrides.items() if value is not None}
    values = {}
    for field in msgspec.structs.fields(Settings):
        variable = f"WHOWROTE_{field.name.upper()}"
        value = given.get(field.name, environ.get(variable) or field.default)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if field.type == Names and isinstance(value, str):
            value = [name.strip() for name in value.split(",") if name.strip()]
        try:
            values[field.name] = msgspec.convert(value, field.type, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"{variable} cannot be {value!r}: {error}.") from None
    values["home"] = os.path.abspath(os.path.join(folder, os.path.expanduser(values["home"])))
    path = (values["ledger"] or "").removeprefix("sqlite:///")
    if path and ":" not in path and "=" not in path:  # a path, so resolve it before any `chdir`
        values["ledger"] = os.path.abspath(os.path.join(folder, path))
    _check_links(values["pages_url"], values["trace_url"])
    return Settings(**values)


def _check_links(pages_url: str | None, trace_url: str | None) -> None:
    if pages_url is not None and not _IS_ADDRESS(pages_url):
        raise UsageError(
            "WHOWROTE_PAGES_URL must be the address of whowrote's pages, such as "
            "https://whowrote.example.com."
        )
    if trace_url is not None and not (_IS_ADDRESS(trace_url) and TRACE_ID in trace_url):
        raise UsageError(
            f"WHOWROTE_TRACE_URL must be an address with {TRACE_ID} in it, such as "
            f"http://localhost:16686/trace/{TRACE_ID}."
        )


def create_home(settings: Settings) -> None:
    """Make the home folder, private to its owner and ignored by git."""
    home = Path(settings.home)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (home / ".gitignore").exists():
        (home / ".gitignore").write_text("*\n")


def private(path: str | Path, flags: int) -> int:
    """An `opener` for files that may hold memories: only their owner can read them."""
    return os.open(path, flags, 0o600)
