"""Threads, Ctrl-C, exit and fork."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import everbloom


def holds(path, keys):
    with everbloom.open(path, create=False) as store:
        return store.open_filter("keys").contains_many(keys)


def lets_another_thread_run(call, seconds):
    """Whether a thread that waits for the GIL gets it, while Python itself hands it to nobody."""
    ran, go, interval = [], threading.Event(), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    try:
        thread.start()
        go.set()
        deadline = time.monotonic() + seconds
        while not ran and time.monotonic() < deadline:
            call()
        return bool(ran)
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_gil_is_released_for_batches_and_for_the_disk(path):
    with everbloom.open(path) as store:
        keys, batch = store.filter("keys", capacity=1000), list(range(1000))
        assert lets_another_thread_run(lambda: keys.add_many(batch), 60)
        assert lets_another_thread_run(lambda: keys.contains_many(batch), 60)
        assert lets_another_thread_run(lambda: keys.add(time.time_ns()), 60)
        assert not lets_another_thread_run(lambda: 1 in keys, 0.2)


def test_a_key_is_new_to_one_thread(keys):
    def add(in_batches):
        if in_batches:
            return [new for at in range(0, 4000, 100) for new in keys.add_many(range(at, at + 100))]
        return [keys.add(key) for key in range(4000)]

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(add, [True, False, True, False]))
    assert np.sum(answers, axis=0).tolist() == [1] * 4000


def test_ctrl_c_ends_a_long_batch_and_says_what_was_committed(python):
    script = """
        import signal, threading, time, numpy
        signal.signal(signal.SIGINT, signal.default_int_handler)
        keys = everbloom.open("seen.db").filter("keys")
        def interrupt():
            while not len(keys):
                time.sleep(0.001)
            signal.raise_signal(signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            keys.add_many(numpy.zeros(1 << 27, "int8"))
        except KeyboardInterrupt as error:
            print(error.__notes__[0].split()[2])
    """
    committed = int(python(script))
    assert committed % 2**20 == 0
    assert 0 < committed < 2**27


@pytest.mark.parametrize(
    "call", ["keys.add_many(itertools.count())", "everbloom.open('seen.db', lock_wait=1e6)"]
)
def test_a_signal_ends_what_would_not_end(python, call):
    script = f"""
        import itertools, signal
        keys = everbloom.open("seen.db").filter("keys")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            {call}
        except KeyboardInterrupt:
            print(len(keys))
    """
    assert python(script) == "0\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("keys.add('last')", 0),
        ("keys.add('last'); sys.exit(3)", 3),
        ("atexit.register(keys.add, 'last')", 0),
        # The handle is never freed.
        ("keys.add('last'); ctypes.pythonapi.Py_IncRef(ctypes.py_object(keys))", 0),
        ("keys.add('last'); threading.Thread(target=add_for_ever, daemon=True).start()", 0),
        ("keys.add('last'); crash = Crash(); crash.keys = keys", 4),
    ],
)
def test_exit_without_close_loses_nothing(python, path, ending, status):
    script = f"""
        import atexit, ctypes, os, sys, threading
        keys = everbloom.open("seen.db", sync_every=3600).filter("keys")
        def add_for_ever():
            while True:
                keys.add_many(number for number in range(100))
                keys.stats()
        class Crash:
            def __del__(self, exit=os._exit):
                exit(4)
        keys.add("first")
        {ending}
    """
    python(script, status)
    assert holds(path, ["first", "last"]) == [True, True]


def test_the_native_code_is_never_the_first_to_import_a_module(python):
    script = """
        import sys
        before = set(sys.modules)
        keys = everbloom.open("seen.db").filter("keys")
        keys.add_many(range(3)), keys.stats()
        print(set(sys.modules) - before)
    """
    assert python(script) == "set()\n"


def test_the_end_of_a_worker_loses_nothing(python, path):
    python("""
        import multiprocessing
        def work():
            global keys
            keys = everbloom.open("seen.db", sync_every=3600).filter("keys")
            keys.add("a")
        multiprocessing.get_context("fork").Process(target=work).start()
    """)
    assert holds(path, ["a"]) == [True]


def test_the_last_handle_closes_the_store(path):
    keys = everbloom.open(path, sync_every=3600).filter("keys")
    keys.add("a")
    del keys
    assert holds(path, ["a"]) == [True]


def test_a_forked_child_raises_and_harms_nothing(python, path):
    script = """
        import os, pathlib, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def files():
            return {file: file.read_bytes() for file in pathlib.Path("seen.db").iterdir()}
        def refused(use, error):
            try:
                use()
            except error:
                print("refused", flush=True)

        with everbloom.open("seen.db", sync_every=3600) as store:
            keys = store.filter("keys")
            keys.add("before")
            before = files()
            if os.fork() == 0:
                for use in [lambda: keys.add("child"), lambda: "a" in keys, store.flush]:
                    refused(use, everbloom.ForkError)
                refused(lambda: keys.add_many(["child"]), everbloom.ForkError)
                everbloom.open("own.db").filter("keys").add("child")
                del keys, store
                sys.exit()
            assert os.wait()[1] == 0
            assert files() == before
            refused(lambda: everbloom.open("seen.db"), everbloom.LockedError)
            keys.add("after")
    """
    assert python(script) == "refused\n" * 5
    assert holds(path, ["before", "child", "after"]) == [True, False, True]
    assert holds(path.parent / "own.db", ["child"]) == [True]


def test_a_child_can_write_whatever_its_parents_threads_were_waiting_for(python):
    script = """
        import itertools, os, signal, tempfile, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def start(keys, numbers):
            work = lambda: [keys.add(number) for number in numbers]
            threads = [threading.Thread(target=work, daemon=True) for _ in range(8)]
            [thread.start() for thread in threads]
            return threads
        start(everbloom.open("seen.db").filter("keys"), itertools.count())
        for child in range(FORKS):
            if os.fork() == 0:
                signal.alarm(20)
                keys = everbloom.open(f"{child}.db").filter("keys", capacity=1000)
                [thread.join() for thread in start(keys, iter(range(200)))]
                os._exit(len(keys) != 200)
            assert os.wait()[1] == 0, child
    """
    python(script.replace("FORKS", os.environ.get("EVERBLOOM_FORKS", "40")))


def test_a_child_does_not_keep_the_lock_of_a_parent_that_was_killed(python):
    script = """
        import os, signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        keys = everbloom.open("seen.db").filter("keys")
        keys.add("a")
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        print("a" in everbloom.open("seen.db", lock_wait=30).filter("keys"))
    """
    assert python(script, -signal.SIGKILL) == "True\n"
