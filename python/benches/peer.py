"""Everbloom against rbloom, in one run: `python python/benches/peer.py`.

Each measurement but one gets strings that nothing has hashed, since rbloom uses the hash that
Python keeps in a string, and a crawler's strings are new.
"""

import statistics
import tempfile
import time

import pyarrow as pa
from rbloom import Bloom

import everbloom

KEYS, RATE, ROUNDS = 1_000_000, 0.001, 7


def urls(start=0):
    numbers = range(start, start + KEYS)
    return [f"https://site{n % 5000}.example.com/articles/{n}?page={n % 7}" for n in numbers]


def half_new():
    return urls(KEYS // 2)


def hashed():
    keys = half_new()
    set(keys)
    return keys


def rate(work, keys):
    started = time.perf_counter()
    work(keys)
    return KEYS / (time.perf_counter() - started)


def look_up(seen):
    def work(keys):
        for key in keys:
            key in seen  # noqa: B015

    return work


def one_round():
    """Keys a second for each kind of work: Everbloom's, then rbloom's."""
    peer = Bloom(KEYS, RATE)
    with tempfile.TemporaryDirectory() as path, everbloom.open(path, sync_every=0.1) as store:

        def fresh(name):
            return store.filter(name, capacity=KEYS, fp_rate=RATE)

        def add(keys):
            for key in keys:
                ours.add(key)
            store.flush()

        def test_and_add(keys):
            for key in keys:
                if key not in peer:
                    peer.add(key)

        def add_many(name):
            target = fresh(name)
            return lambda keys: (target.add_many(keys), store.flush())

        def update():
            return rate(Bloom(KEYS, RATE).update, urls())

        ours = fresh("urls")
        return {
            "add / test and add": (rate(add, urls()), rate(test_and_add, urls())),
            "in": (rate(look_up(ours), half_new()), rate(look_up(peer), half_new())),
            "in, strings hashed before": (
                rate(look_up(ours), hashed()),
                rate(look_up(peer), hashed()),
            ),
            "contains_many, Arrow / update": (
                rate(ours.contains_many, pa.array(half_new())),
                update(),
            ),
            "contains_many, list / update": (rate(ours.contains_many, half_new()), update()),
            "add_many, Arrow / update": (rate(add_many("column"), pa.array(urls())), update()),
        }


def main():
    rounds = [one_round() for _ in range(ROUNDS)]
    print(f"{'millions a second':32}Everbloom  rbloom   ratio (least to most)")
    for work in rounds[0]:
        pairs = [each[work] for each in rounds]
        ours, peers = (statistics.median(side) / 1e6 for side in zip(*pairs, strict=True))
        ratios = [own / peer for own, peer in pairs]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{work:32}{ours:9.1f}{peers:8.1f}   {spread}")


if __name__ == "__main__":
    main()
