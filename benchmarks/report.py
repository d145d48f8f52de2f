"""The whole command `svmstudy report`, beside another install. Each reports a store of its own."""

import argparse
import subprocess
import sys
import tempfile
import time

from common import print_header, print_row

SCENARIOS = ("lin2002", "margin_losses")


def seconds_to_report(python: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:

        def svmstudy(*arguments: str) -> None:
            command = [python, "-P", "-m", "svmstudy", *arguments]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)

        svmstudy("run", name, "--replicates", "10")
        started = time.perf_counter()
        svmstudy("report", f"results/{name}.zarr")
        return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("against", help="the Python of another install, such as release 1")
    other = parser.parse_args().against
    print_header("report of", "seconds", "the other install", "ratio")
    for name in SCENARIOS:
        ours, theirs = (seconds_to_report(python, name) for python in (sys.executable, other))
        print_row([name, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}×"])
