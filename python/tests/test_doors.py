"""The same keys through every door: the shell, Python, pandas, Spark's shards and the server.

Each door calls the Rust library, and `bytes` below pins what that is given.
"""

import contextlib
import csv
import io
import re
import shutil
import socket
import subprocess
import uuid

import pandas as pd
import pytest

import everbloom
from everbloom._shards import KeyForm, Place, Shards

pytestmark = pytest.mark.skipif(not shutil.which("everbloom"), reason="needs the command")

DOORS = ["shell", "python", "pandas", "shards", "server"]


def joined(*fields):
    return b"".join(len(field).to_bytes(4, "little") + field for field in fields)


def plain(n):
    """Door n's keys: as they are added, as they are asked for, and as bytes."""
    name, identifier = f"naïve, 日本 {n}", uuid.UUID(int=0xABC0 + n)
    yield name, name, name.encode()
    yield f"00{n}", f"00{n}", b"00%d" % n
    yield identifier, str(identifier), b"00000000-0000-0000-0000-00000000abc%d" % n
    yield ("Ann", -n - 1), ("Ann", f"-{n + 1}"), joined(b"Ann", b"-%d" % (n + 1))


def folded(n):
    yield f" ÉTÉ {n}\u2003", f"\tété {n}", f"été {n}".encode()
    yield ("Ann ", n), (" ANN", str(n)), joined(b"ann", b"%d" % n)


def hexadecimal(n):
    yield f"00FF{n:02}", f"00ff{n:02}", bytes([0, 255, n])
    yield ("AB", f"{n:02}"), ("ab", f"{n:02}"), joined(b"\xab", bytes([n]))


def as_csv(keys):
    """The text of a file, and its columns. The keys are all single, or all pairs."""
    rows = [key if isinstance(key, tuple) else (key,) for key in keys]
    columns, text = ["a", "b"][: len(rows[0])], io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue(), columns


def command(*arguments, text=""):
    line = ["everbloom", *map(str, arguments)]
    return subprocess.run(line, input=text, capture_output=True, encoding="utf-8", timeout=120)


class Doors:
    """Each adds or looks up a batch, in the store that a seen-set's only shard is a backup of."""

    def __init__(self, directory, form):
        self.path = directory / "seen.db"
        self.seen = Shards.open(Place.at(directory / "set", {}, 3600), 1, form=form)
        self.seen.record(0, lambda: [["ffff"]])

    @contextlib.contextmanager
    def store(self, adds):
        version = self.seen.place.download("shard-00000", self.path)
        yield self.path
        assert not adds or self.seen.place.commit("shard-00000", self.path, version)

    def shell(self, keys, adds):
        text, columns = as_csv(keys)
        with self.store(adds) as path:
            options = [f"--csv={column}" for column in columns]
            done = command("add" if adds else "check", path, "keys", *options, text=text)
            assert done.returncode < 2, done.stderr
        return [row in done.stdout.split("\n") for row in text.split("\n")[1:-1]]

    def python(self, keys, adds):
        with self.store(adds) as path, everbloom.open(path) as store:
            seen = store.open_filter("keys")
            return [seen.add(key) if adds else key in seen for key in keys]

    def pandas(self, keys, adds):
        text, columns = as_csv(keys)
        table = pd.read_csv(io.StringIO(text), dtype=str)
        batch = table["a"] if columns == ["a"] else zip(table["a"], table["b"], strict=True)
        with self.store(adds) as path, everbloom.open(path) as store:
            seen = store.open_filter("keys")
            return list(seen.add_many(batch) if adds else seen.contains_many(batch))

    def shards(self, keys, adds):
        if adds:
            return self.seen.record(0, lambda: [keys])
        with self.seen.read(0, self.seen.newest_versions()[0]) as recorded:
            return recorded.contains_many(keys)

    def server(self, items, adds):
        words = [b"BF.MADD" if adds else b"BF.MEXISTS", b"keys", *items]
        request = b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)
        with self.store(adds) as path, serving(path) as client, client.makefile("rb") as replies:
            client.sendall(request)
            assert replies.readline() == b"*%d\r\n" % len(items)
            return [replies.readline() == b":1\r\n" for _ in items]

    def use(self, door, keys, adds):
        """`keys` are pairs of a value and its bytes, which is how a client sends several fields."""
        if door == "server":
            items = [raw if isinstance(key, tuple) else str(key).encode() for key, raw in keys]
            return self.server(items, adds)
        return getattr(self, door)([key for key, _ in keys], adds)


@contextlib.contextmanager
def serving(path):
    line = ["everbloom", "serve", path, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            ports = (re.search(r"127\.0\.0\.1:(\d+)", said) for said in server.stderr)
            port = int(next(filter(None, ports))[1])
            with socket.create_connection(("127.0.0.1", port), timeout=120) as client:
                yield client
        finally:
            server.terminate()
            server.communicate()


@pytest.mark.parametrize(
    ("keys_of", "form"),
    [
        (plain, KeyForm()),
        (folded, KeyForm(trim=True, lowercase=True)),
        (hexadecimal, KeyForm(hex=True)),
    ],
)
def test_what_one_door_adds_every_door_finds(tmp_path, keys_of, form):
    doors = Doors(tmp_path, form)
    for is_pair in [False, True]:
        # One more than there are doors, and nobody adds the last.
        keys = [
            [key for key in keys_of(n) if isinstance(key[0], tuple) == is_pair]
            for n in range(len(DOORS) + 1)
        ]
        for door, own in zip(DOORS, keys, strict=False):
            doors.use(door, [(added, raw) for added, _, raw in own], adds=True)
        asked = [(key, raw) for own in keys for _, key, raw in own]
        wanted = [own is not keys[-1] for own in keys for _ in own]
        for door in DOORS:
            assert doors.use(door, asked, adds=False) == wanted, door
        assert doors.python([raw for _, raw in asked], adds=False) == wanted, "bytes"


def test_a_form_that_the_shell_gave_binds_python(path):
    command("add", path, "names", "--lowercase", "--key", "Aster")
    command("add", path, "digests", "--hex", text="00FF\nfeffffffffffffff\n")
    with everbloom.open(path) as store:
        assert "ASTER" in store.filter("names")
        found = store.filter("digests").contains_many(["00ff", b"\0\xff", -2, "00fe"])
    assert found == [True, True, True, False]


def test_a_files_numbers_and_pandass_integers_are_refused_either_way(path):
    text = "id\n007\n8\n"
    integers, texts = (pd.read_csv(io.StringIO(text), dtype=kind)["id"] for kind in [None, str])
    command("add", path, "text", "--csv=id", text=text)
    with everbloom.open(path) as store:
        seen = store.filter("text")
        for batch in [integers, integers.tolist(), integers.astype(float)]:
            with pytest.raises(everbloom.MismatchError, match="dtype=str"):
                seen.contains_many(batch)
        assert seen.contains_many(texts).all()
        store.filter("integers").add_many(integers)
    for verb in ["add", "check", "dedupe"]:
        done = command(verb, path, "integers", "--csv=id", text=text)
        assert (done.returncode, "as integers" in done.stderr) == (2, True)
