"""How a watched folder is named. The hook needs this without the cost of importing the adapter."""

import os
from pathlib import Path

from whowrote.settings import Settings


def project_of(settings: Settings) -> Path:
    return Path(os.path.realpath(os.path.dirname(settings.home)))


def short_path(settings: Settings, root: str) -> str:
    """Spell a folder that is beside the home relative to it, so that the project can be moved."""
    project = project_of(settings)
    return str(Path(root).relative_to(project)) if Path(root).is_relative_to(project) else root


def default_name(settings: Settings, root: str) -> str:
    """Name a store by its folder's path, so that a record's name is its file's path."""
    path, user = Path(short_path(settings, root)), os.path.realpath(os.path.expanduser("~"))
    return str(Path("~", path.relative_to(user)) if path.is_relative_to(user) else path)
