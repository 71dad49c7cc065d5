"""memory-blackbox with its defaults: it signs and syncs each record, in the calling thread."""

import json
import sys
from pathlib import Path

from memory_blackbox.capture.engine import MemoryBlackbox
from memory_blackbox.crypto.keys import generate
from memory_blackbox.model.records import Source, SourceType

from benchmarks.harness.cpu import cost, texts


def main(folder, calls, seed, value_bytes):
    box = MemoryBlackbox.open(Path(folder, "blackbox.db"), generate())
    source, values = Source(source_type=SourceType.user_input), texts(seed, calls, value_bytes)
    ids = []

    def write():
        ids.extend(box.record_write(value, source).record_id for value in values)

    def read():
        for number in range(calls):
            box.record_retrieval("query", [ids[number - back] for back in range(5)])

    def flush():
        """Nothing is left for later."""

    print(json.dumps(cost("write", write, calls, flush) | cost("read of 5", read, calls, flush)))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
