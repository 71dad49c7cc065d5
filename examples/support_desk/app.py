"""The desk in the current folder, for `uvicorn support_desk.app:app` and for `--store`."""

from pathlib import Path

from .service import Desk

desk = Desk(Path.cwd())
app, agent = desk.app, desk.agent
