"""`everbloom dedupe --jsonl text --similar 0.8`, as a Python program would do it.

python benches/documents/peers.py rensa|datasketch FILE
"""

import json
import re
import sys

THRESHOLD = 0.8
# Everbloom's own for this threshold, so that all three aim at one curve.
BANDS, ROWS = 16, 12
WORD = re.compile(r"\w+")


def shingles(text):
    """Lower-cased word 5-grams."""
    words = WORD.findall(text.lower())
    grams = set(map(" ".join, zip(*(words[start:] for start in range(5)), strict=False)))
    return grams or {" ".join(words)}


def with_rensa():
    from rensa import RMinHash, RMinHashLSH

    def sign(grams):
        signature = RMinHash(BANDS * ROWS, 1)
        signature.update(grams)
        return signature

    return sign, RMinHashLSH(THRESHOLD, BANDS * ROWS, BANDS)


def with_datasketch():
    from datasketch import MinHash, MinHashLSH

    empty = MinHash(num_perm=BANDS * ROWS)

    def sign(grams):
        signature = empty.copy()
        signature.update_batch([gram.encode() for gram in grams])
        return signature

    return sign, MinHashLSH(num_perm=BANDS * ROWS, params=(BANDS, ROWS))


def main(peer, path):
    sign, index = {"rensa": with_rensa, "datasketch": with_datasketch}[peer]()
    with open(path, "rb") as lines:
        for number, line in enumerate(lines):
            signature = sign(shingles(json.loads(line)["text"]))
            if not index.query(signature):
                sys.stdout.buffer.write(line)
            index.insert(number, signature)


if __name__ == "__main__":
    main(*sys.argv[1:])
