"""Prints the tables of docs/performance.md. Words after the options pick rows by name."""

import argparse
from pathlib import Path
from statistics import median

from benchmarks.channel import serve
from benchmarks.peers import contests, static_checks
from benchmarks.scaling import growths
from benchmarks.timing import Timing, compare, run
from envbuild.util.files import remove


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("only", nargs="*")
    options = parser.parse_args()
    root = Path("build/bench").resolve()
    remove(root / "work")
    channel = serve(root / "served") + "/main"

    def is_chosen(name: str) -> bool:
        return not options.only or any(word in name for word in options.only)

    _row("Work", "envbuild", "Peer", "Its figures", "Ratio", "Target", is_header=True)
    for contest in contests(root / "work/peers", channel):
        if is_chosen(contest.work):
            ours, theirs, ratio = compare(contest.ours, contest.theirs, options.rounds)
            verdict = f"{contest.target}, {'met' if ratio <= contest.target else 'missed'}"
            _row(contest.work, _shown(ours), contest.peer, _shown(theirs), f"{ratio:.3f}", verdict)
    if is_chosen("Static checks"):
        size, command = static_checks(root / "work/peers")
        seconds = median(run(command).seconds for _ in range(options.rounds))
        print(f"\nStatic checks of {size / 1e9:.1f} GB: {seconds:.1f} s")
    print()
    _row("Input", "Usual size", "Ten times that", "Time grows", "Memory grows", is_header=True)
    for label, large, usual in growths(root / "work/scaling"):
        if is_chosen(label):
            big, small, ratio = compare(large, usual, options.rounds)
            _row(
                label,
                _shown(small),
                _shown(big),
                f"{ratio:.1f}x",
                f"{big.mebibytes / small.mebibytes:.1f}x",
            )


def _shown(timing: Timing) -> str:
    return f"{timing.seconds:.3f} s, {timing.mebibytes:.0f} MiB"


def _row(*cells: str, is_header: bool = False) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
    if is_header:
        _row(*["---"] * len(cells))


main()
