"""Everbloom against rbloom and abloom, in one run: `python python/benches/peer.py`.

Each measurement but one gets strings that nothing has hashed, since both peers use the hash that
Python keeps in a string, and a crawler's strings are new.
"""

import statistics
import tempfile
import time

import abloom
import pyarrow as pa
import rbloom

import everbloom

KEYS, RATE, ROUNDS = 1_000_000, 0.001, 7
PEERS = {"rbloom": rbloom.Bloom, "abloom": abloom.BloomFilter}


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


def our_round():
    """Keys a second for each kind of work."""
    with tempfile.TemporaryDirectory() as path, everbloom.open(path, sync_every=0.1) as store:
        seen, other = (store.filter(name, capacity=KEYS, fp_rate=RATE) for name in "ab")

        def add(keys):
            for key in keys:
                seen.add(key)
            store.flush()

        def add_many(keys):
            other.add_many(keys)
            store.flush()

        return {
            "add / test and add": rate(add, urls()),
            "in": rate(look_up(seen), half_new()),
            "in, strings hashed before": rate(look_up(seen), hashed()),
            "contains_many, Arrow / update": rate(seen.contains_many, pa.array(half_new())),
            "contains_many, list / update": rate(seen.contains_many, half_new()),
            "add_many, Arrow / update": rate(add_many, pa.array(urls())),
        }


def peer_round(make):
    """The same, in the same order. A peer's only call for a batch is `update`."""
    seen = make(KEYS, RATE)

    def test_and_add(keys):
        for key in keys:
            if key not in seen:
                seen.add(key)

    singly = [(test_and_add, urls), (look_up(seen), half_new), (look_up(seen), hashed)]
    return [rate(work, keys()) for work, keys in singly] + 3 * [
        rate(make(KEYS, RATE).update, urls())
    ]


def main():
    rounds = [
        (our_round(), {name: peer_round(make) for name, make in PEERS.items()})
        for _ in range(ROUNDS)
    ]
    print(f"{'millions a second':32}Everbloom" + "".join(f"{name:>9}  ratio" for name in PEERS))
    for place, work in enumerate(rounds[0][0]):
        row = f"{work:32}{statistics.median(ours[work] for ours, _ in rounds) / 1e6:9.1f}"
        for name in PEERS:
            speed = statistics.median(peers[name][place] for _, peers in rounds) / 1e6
            ratio = statistics.median(ours[work] / peers[name][place] for ours, peers in rounds)
            row += f"{speed:9.1f}{ratio:7.2f}"
        print(row)


if __name__ == "__main__":
    main()
