import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
import redis


@contextmanager
def redis_server(folder):
    """Run a throwaway server on loopback, and give its URL."""
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            with redis.Redis("127.0.0.1", port, retry=None) as client:
                while server.poll() is None:
                    with suppress(redis.ConnectionError):
                        client.ping()
                        break
                    time.sleep(0.02)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()
