"""Times calls in an agent's process. Peers use it too, so it needs only the standard library."""

import random
import string
from time import process_time, thread_time


def texts(seed, count, size):
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    return [" ".join(rng.choices(words, k=size // 3 + 1))[:size] for _ in range(count)]


def cost(name, work, calls, flush):
    """Return the µs of CPU for each call: in this thread, and in all threads until flushed."""
    flush()
    thread, process = thread_time(), process_time()
    work()
    thread = thread_time() - thread
    flush()
    process = process_time() - process
    return {
        f"{name}, thread µs": thread / calls * 1e6,
        f"{name}, process µs": process / calls * 1e6,
    }
