"""What a run is told on the command line. Each part gets the same, in a process of its own."""

import argparse
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(tempfile.gettempdir(), "whowrote-benchmarks")


class Skipped(Exception):
    """A part cannot run with what it was given."""


def positive(text):
    if (number := int(text.replace(",", ""))) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return number


def path(text):
    return Path(text).absolute()


def add_arguments(parser):
    add = parser.add_argument
    add("--peers", type=path, default=CACHE / "peers", metavar="DIR", help="their environments")
    add("--sizes", type=positive, nargs="+", default=[100_000, 1_000_000], metavar="EVENTS")
    add("--repeats", type=positive, default=3, metavar="N")
    add("--minutes", type=float, default=20, metavar="N", help="how long the soak lasts")
    add("--work", type=path, default=CACHE, metavar="DIR", help="for cached inputs and ledgers")
    add("--no-index", action="store_true", help="do not wait for indexing and ranking")
    add("--seed", type=int, default=1)
    add("--value-bytes", type=positive, default=200, metavar="N", help="the size of a memory")


@contextmanager
def scratch(options):
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work, prefix="scratch-") as folder:
        yield Path(folder)
