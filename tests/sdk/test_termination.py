"""SIGTERM ships the journal, and then does what it would have done without whowrote."""

import signal
import subprocess

import pytest

import whowrote
from tests.support.programs import run_script, script

START = """
import os, signal, sys, threading, whowrote
"""
WRITE = """
notes = whowrote.watch({})
with whowrote.turn():
    notes["k"] = "written"
"""
TERMINATE = "os.kill(os.getpid(), signal.SIGTERM)\n"


def journals(tmp_path):
    return list(tmp_path.glob("home/journal/*"))


def test_the_default_action_follows_the_final_count(tmp_path):
    run_script(START + WRITE + TERMINATE + "sys.exit(3)", status=-signal.SIGTERM)

    assert not journals(tmp_path)
    with whowrote.open() as ledger:
        assert ledger.blame("written").matches and ledger.audit().exhaustive


@pytest.mark.parametrize(
    "program",
    [
        "signal.signal(signal.SIGTERM, lambda *_: print('mine'))" + WRITE,
        WRITE + "signal.signal(signal.SIGTERM, lambda *_: print('mine'))\n",
        WRITE + "old = signal.signal(signal.SIGTERM, lambda *a: (old(*a), print('mine')))\n",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); print('mine')" + WRITE,
    ],
    ids=["set before", "set after", "passes it on", "ignored"],
)
def test_the_programs_own_handler_still_decides(program):
    assert run_script(START + program + TERMINATE + "print('alive')").stdout == "mine\nalive\n"


@pytest.mark.parametrize("start", ["", "if os.fork(): os._exit(0)"], ids=["itself", "a child"])
def test_sigterm_ends_a_process_whose_main_thread_never_returns_from_c(tmp_path, start):
    stuck = """
import ctypes
libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(mutex)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
libc.pthread_mutex_lock(mutex)
"""
    program = START + "whowrote.watch({})\n" + start + WRITE + stuck
    run_script(program, status=0 if start else -signal.SIGTERM)  # it waits for a child's output too

    assert not journals(tmp_path)
    with whowrote.open() as ledger:
        assert ledger.blame("written").matches and ledger.audit().exhaustive


def test_no_write_of_a_busy_program_escapes_the_final_count(tmp_path):
    busy = """
class Printing(dict):
    def __setitem__(self, key, value):
        os.write(1, f"{key}\\n".encode())

notes = whowrote.watch(Printing())

def write(name):
    for number in range(10**9):
        with whowrote.turn():
            notes[f"{name}{number}"] = number

threading.Thread(target=write, args=["thread"], daemon=True).start()
write("main")
"""
    with subprocess.Popen(script(START + busy), stdout=subprocess.PIPE, text=True) as program:
        stored = {program.stdout.readline().strip() for _ in range(200)}
        program.terminate()
        stored.update(program.stdout.read().split())

    assert program.returncode == -signal.SIGTERM
    with whowrote.open() as ledger:
        assert stored <= {entry.key for entry in ledger.log(limit=10**6).revisions}
        assert ledger.audit().account.missing == 0


def test_sigterm_ends_a_process_even_if_shipping_can_never_finish():
    program = """
        import signal, whowrote
        from whowrote.sdk import termination
        from whowrote.sdk.process import process
        termination.LAST_SECONDS = 0.2
        with whowrote.turn():
            whowrote.watch({})["k"] = "value"
        with process.producer()._shipper._wake._cond:
            signal.raise_signal(signal.SIGTERM)
    """
    run_script(program, status=-signal.SIGTERM)


def test_a_file_that_takes_the_number_of_the_pipe_is_left_alone(tmp_path):
    (tmp_path / "settings").write_text("mine")
    program = f"""
from whowrote.sdk.process import process
{WRITE}
[standby] = [each for each in threading.enumerate() if each.name == "whowrote-term"]
while sys._current_frames()[standby.ident].f_code.co_name != "wait":  # until it rests
    threading.Event().wait(0.01)
number = os.dup2(os.open("settings", os.O_RDONLY), process.termination._pipe[0])
standby.join()
print(os.read(number, 9).decode())
"""
    assert run_script(START + program, cwd=tmp_path).stdout == "mine\n"


def test_a_daemon_may_close_its_files_before_its_first_event(tmp_path):
    """Its next file gets the number of one that it closed, and must not be taken for the pipe."""
    (tmp_path / "settings").write_text("mine")
    program = f"""
from whowrote.sdk import termination
termination.STANDBY_SECONDS = 0.01
whowrote.watch({{}})
os.closerange(3, 256)
file = open("settings")
{WRITE}
whowrote.flush()
threading.Event().wait(0.2)
print(file.read())
"""
    assert run_script(START + program, cwd=tmp_path).stdout == "mine\n"
