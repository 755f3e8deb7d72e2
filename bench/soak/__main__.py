import argparse
import sys
import tempfile
from pathlib import Path

from bench.soak import faults, loads

PARTS = {
    part.__name__: part
    for part in (faults.kills, faults.link, faults.devices, loads.day, loads.backlog, loads.fleet)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Inject faults, and print what was lost.")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--short", action="store_true", help="as the tests run it")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stores and logs")
    options, passed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.parts:
            for row in PARTS[name]((options.keep or Path(temporary)) / name, options.short):
                print(
                    f"{'ok' if row.passed else 'FAILED':<7}{row.injected:<46}{row.outcome}",
                    flush=True,
                )
                passed &= row.passed
    sys.exit(not passed)


if __name__ == "__main__":
    main()
