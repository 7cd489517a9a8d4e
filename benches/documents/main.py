"""`dedupe --similar 0.8` beside rensa and datasketch: accuracy, speed and memory, on Debian.

    pip install rensa datasketch matplotlib
    python benches/documents/main.py target/release/everbloom [--plot docs/documents.svg]

The corpora and their exact similarities are kept in target/documents/ for the next run.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpora
import numpy as np

HERE = Path(__file__).parent
TOOLS = ["Everbloom", "rensa", "datasketch"]
ROUNDS = {"Everbloom": 5, "rensa": 3, "datasketch": 1}
RANGES = {
    "from 0.9": (0.9, 2),
    "from 0.8": (0.8, 2),
    "0.7-0.8": (0.7, 0.8),
    "0.5-0.7": (0.5, 0.7),
    "under 0.5": (0, 0.5),
}
# Distinct documents, for the memory and disk that each takes. The peers get the first size.
SIZES = [50_000, 200_000, 1_000_000]
# A child's peak memory starts at its parent's, so a small process stands between.
PEAK = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024, file=sys.stderr)
sys.exit(status != 0)"""


def write_records(path, texts):
    with path.open("w") as out:
        for number, text in enumerate(texts):
            print(json.dumps({"id": number, "text": text}), file=out)


def prepared(corpus, work):
    """The corpus as JSON lines, and each document's similarity to its nearest earlier one."""
    records, nearest = (work / f"{corpus.__name__}.{ending}" for ending in ("jsonl", "npy"))
    if not nearest.exists():
        texts = corpus(work)
        write_records(records, texts)
        np.save(nearest, corpora.nearest_earlier(texts))
    return records, np.load(nearest)


def command(tool, binary, store, records):
    if tool == "Everbloom":
        return [binary, "dedupe", store, "corpus", "--jsonl", "text", "--similar", "0.8", records]
    return [sys.executable, HERE / "peers.py", tool, records]


def dedupe(tool, binary, records):
    """The seconds from a new store to a file of output, and the ids that were kept."""
    with tempfile.TemporaryDirectory(dir=records.parent) as scratch:
        line, output = command(tool, binary, f"{scratch}/store", records), Path(scratch, "out")
        with output.open("wb") as out:
            started = time.perf_counter()
            subprocess.run(line, stdout=out, stderr=subprocess.DEVNULL, check=True)
            seconds = time.perf_counter() - started
        return seconds, [json.loads(record)["id"] for record in output.read_bytes().splitlines()]


def compare(binary, records, nearest):
    """Prints a table for one corpus, and gives each tool's mask of dropped documents."""
    within = [(low <= nearest) & (nearest < high) for low, high in RANGES.values()]
    print(f"\n{records.stem}: {len(nearest):,} documents, {records.stat().st_size / 1e6:.1f} MB")
    print(f"{'dropped':12}" + "".join(f"{name:>11}" for name in [*RANGES, "seconds", "times"]))
    print(f"{'of':12}" + "".join(f"{mask.sum():11,}" for mask in within))
    dropped, seconds = {}, {}
    for tool in TOOLS:
        runs = [dedupe(tool, binary, records) for _ in range(ROUNDS[tool])]
        seconds[tool] = statistics.median(taken for taken, _ in runs)
        dropped[tool] = ~np.isin(np.arange(len(nearest)), runs[0][1])
        shares = "".join(f"{dropped[tool][mask].mean():11.2%}" for mask in within)
        print(f"{tool:12}{shares}{seconds[tool]:11.2f}{seconds[tool] / seconds['Everbloom']:11.1f}")
    return dropped


def peak_bytes(line):
    line = [sys.executable, "-S", "-c", PEAK, *line]
    ended = subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return int(ended.stderr.split()[-1])


def show_sizes(binary, work):
    """A peer's memory is the growth of its process. Everbloom's is that, and its filter's own."""
    print(f"\n{'bytes each':12}{'documents':>11}{'process':>11}{'filter':>11}{'disk':>11}")
    chance = random.Random(1)
    for size in [1, *SIZES]:
        if not (work / f"{size}.jsonl").exists():
            texts = (chance.randbytes(16).hex(" ", 2) for _ in range(size))
            write_records(work / f"{size}.jsonl", texts)
    for tool, size in [("Everbloom", n) for n in SIZES] + [(peer, SIZES[0]) for peer in TOOLS[1:]]:
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            lines = (
                command(tool, binary, f"{scratch}/{n}", work / f"{n}.jsonl") for n in (1, size)
            )
            idle, full = map(peak_bytes, lines)
            figures = [full - idle]
            if tool == "Everbloom":
                inspect = [binary, "inspect", "--json", f"{scratch}/{size}"]
                stats = json.loads(subprocess.check_output(inspect))
                figures += [stats["filters"][0]["bytes"], stats["disk_bytes"]]
        print(f"{tool:12}{size:11,}" + "".join(f"{total / size:11.0f}" for total in figures))


def plot(results, path):
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "documents"})
    figure, panels = pyplot.subplots(1, len(results), figsize=(8, 3.2), sharey=True)
    for panel, (name, (nearest, dropped)) in zip(panels, results.items(), strict=True):
        steps = np.minimum((nearest * 20).astype(int), 19)
        shown = [step for step in range(6, 20) if (steps == step).any()]
        for tool, style in zip(TOOLS, ("o-", "--", ":"), strict=True):
            shares = [100 * dropped[tool][steps == step].mean() for step in shown]
            panel.plot([(step + 0.5) / 20 for step in shown], shares, style, label=tool, ms=3)
        panel.axvline(0.8, color="lightgrey", zorder=0)
        panel.set(title=name, xlabel="Jaccard similarity of the nearest earlier document")
    panels[0].set_ylabel("Dropped (%)")
    panels[0].legend(frameon=False)
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--work", type=Path, default=HERE.parents[1] / "target" / "documents")
    arguments = parser.parse_args()
    binary, work = arguments.binary.resolve(), arguments.work
    work.mkdir(parents=True, exist_ok=True)
    results = {}
    for name, corpus in (("Manual pages and licences", corpora.manuals), ("Mail", corpora.mail)):
        records, nearest = prepared(corpus, work)
        results[name] = nearest, compare(binary, records, nearest)
    show_sizes(binary, work)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
