"""Formats the collector's log for a person at a terminal."""

import logging
from datetime import datetime
from typing import Any

from whowrote.cli.terminal import safe
from whowrote.settings import Settings


class PlainFormatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        event, fields = record.getMessage().strip(), getattr(record, "fields", {})
        if event == "listening":
            return self._greeting(fields)
        details = "".join(f"  {name}={value}" for name, value in fields.items())
        time = f"{datetime.fromtimestamp(record.created):%H:%M:%S}"
        line = safe(f"{time}  {record.levelname.lower()}  {event}{details}")
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line

    def _greeting(self, fields: dict[str, Any]) -> str:
        url, grpc_url, settings = fields["url"], fields.get("grpc_url"), self._settings
        rows = {
            "Pages": url + "  (sign in with WHOWROTE_READ_TOKEN)" * bool(settings.read_token),
            "Python agents": f"WHOWROTE_ENDPOINT={url}",
            "OTLP over HTTP": f"OTEL_EXPORTER_OTLP_ENDPOINT={url}",
            "OTLP over gRPC": grpc_url and f"OTEL_EXPORTER_OTLP_ENDPOINT={grpc_url}",
            "Senders need": settings.token and "WHOWROTE_TOKEN, as a bearer token",
            "Ledger": safe(fields["ledger"]),
        }
        lines = (f"  {name:16}{value}" for name, value in rows.items() if value)
        return "\n".join(["whowrote is listening. Ctrl-C stops it.", "", *lines, ""])
