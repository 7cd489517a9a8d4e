#!/usr/bin/env python3
"""Shows how the table of characters was made. It needs Python 3.11, which has Unicode 14.0.

    python3.11 data/generate_characters.py > src/filter/document/characters.txt

The table is part of the file format, so it is never made again from a later Unicode.
"""

import itertools
import sys
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Literal

if unicodedata.unidata_version != "14.0.0":
    sys.exit(f"this Python has Unicode {unicodedata.unidata_version}, and the table is of 14.0.0")


def points(*ranges: tuple[int, int]) -> set[int]:
    return {point for first, last in ranges for point in range(first, last + 1)}


# The blocks of the scripts that put no spaces between words.
UNSPACED = points(
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3000, 0x312F),  # CJK signs, Hiragana, Katakana, Bopomofo
    (0x31A0, 0x31FF),  # more Bopomofo and Katakana
    (0x3400, 0xA4CF),  # Han, Yi
    (0xA980, 0xA9FF),  # Javanese, more Myanmar
    (0xAA60, 0xAADF),  # more Myanmar, Tai Viet
    (0xF900, 0xFAFF),  # more Han
    (0x1AFF0, 0x1B16F),  # more kana
    (0x20000, 0x3FFFF),  # the planes of Han, with what is not yet assigned
)
# Thai and Lao write these vowels before their consonant, and those after it.
LEADING = points((0x0E40, 0x0E44), (0x0EC0, 0x0EC4))
TRAILING = {0x0E30, 0x0E32, 0x0E45, 0x0EB0, 0x0EB2}
# Variation selectors, the grapheme joiner and the Arabic tatweel only change how a word looks.
INVISIBLE = points((0x180B, 0x180D), (0xFE00, 0xFE0F), (0xE0100, 0xE01EF)) | {0x034F, 0x0640}
# The zero-width space, and the letter that stands for an apostrophe.
SEPARATORS = {0x200B, 0x02BC}
# What is not yet assigned here will be punctuation, symbols and emoji.
SYMBOLS = points((0x2000, 0x2BFF), (0x2E00, 0x2FFF), (0x1F000, 0x1FAFF))
HANGUL = points((0xAC00, 0xD7A3))


def class_of(point: int) -> str:
    category = unicodedata.category(chr(point))
    if point in SEPARATORS or category[0] in "PSZ" or category == "Cc":
        return "separator"
    if category == "Cn" and point in SYMBOLS:
        return "separator"
    if point in INVISIBLE or category == "Cf":
        return "ignored"
    if point in TRAILING or category[0] == "M":
        return "mark"
    if point in LEADING:
        return "leading"
    return "alone" if point in UNSPACED and category != "Nd" else "letter"


def folded(text: str, form: Literal["NFD", "NFKD"]) -> str:
    # The dotless i has the same capital as the dotted one.
    text = unicodedata.normalize(form, text).casefold().replace("\u0131", "i")
    return unicodedata.normalize(form, text)


def replacement(point: int) -> str:
    """What a character is read as. Hangul syllables follow a formula, and are left out."""
    if point in HANGUL or class_of(point) in ("separator", "ignored"):
        return chr(point)
    plain = folded(chr(point), "NFKD")
    splits = any(class_of(ord(part)) == "separator" for part in plain)
    return folded(chr(point), "NFD") if splits else plain


def show(name: str, items: Iterable[str]) -> None:
    for line in textwrap.wrap(" ".join(items), 100 - len(name) - 1, break_on_hyphens=False):
        print(name, line)


def main() -> None:
    every = range(sys.maxunicode + 1)
    runs = [(name, list(run)) for name, run in itertools.groupby(every, class_of)]
    for wanted in ("separator", "ignored", "mark", "leading", "alone"):
        show(wanted, (f"{run[0]:X}-{run[-1]:X}" for name, run in runs if name == wanted))
    pairs = ((point, replacement(point)) for point in every)
    changed = ((point, new) for point, new in pairs if new != chr(point))
    show("replaced", (f"{p:X}=" + ",".join(f"{ord(c):X}" for c in new) for p, new in changed))


if __name__ == "__main__":
    main()
