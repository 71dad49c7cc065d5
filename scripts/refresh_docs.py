"""Puts today's output in the `console` blocks of the pages that are named.

python -m scripts.refresh_docs README.md docs/tutorial.md
"""

import sys
import tempfile
from pathlib import Path

from tests.support.transcripts import replay

for page in map(Path, sys.argv[1:]):
    with tempfile.TemporaryDirectory() as folder:
        page.write_text(replay(page, Path(folder)))
