"""Time the static checks of one environment: python benchmarks/static_checks.py PREFIX"""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

from envbuild import host
from envbuild.files import walk
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.verify.checks import run_checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    path = arguments.prefix.resolve()
    sizes = [
        entry.stat().st_size for _, entry in walk(path) if entry.is_file(follow_symlinks=False)
    ]
    seconds = []
    for _ in range(arguments.runs):
        start = time.perf_counter()
        results = run_checks(Prefix(path), Reporter(), runtime=False)
        seconds.append(time.perf_counter() - start)
    print(f"environment: {sum(sizes) / 1e9:.2f} GB in {len(sizes)} files, on {host.cores()} cores")
    print(f"results:     {dict(Counter(result.status for result in results))}")
    print(f"first run:   {seconds[0]:.2f} s (later ones read from the page cache)")
    print(f"median:      {statistics.median(seconds):.2f} s of {len(seconds)} runs")


if __name__ == "__main__":
    main()
