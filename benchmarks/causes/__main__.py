"""python -m benchmarks.causes: count the causes of the findings in crashes/."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.causes.counting import LABELS, figures, read_labels
from fuzzer.store.store import Store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2], metavar="DIR")
    parser.add_argument("--labels", type=Path, default=LABELS, metavar="TSV")
    arguments = parser.parse_args()
    for name, count in figures(Store(arguments.out), read_labels(arguments.labels)).items():
        print(f"{count:5}  {name}")


if __name__ == "__main__":
    main()
