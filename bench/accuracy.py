"""How many plants are found, and how well placed, on rendered drives. See docs/figures.md."""

import tempfile
from pathlib import Path
from typing import Any

from bench.drives import arguments, import_purple, render, replay

PURPLE = "--purple --abnormal 0.25"
SUITES = {
    "geometry": [
        f"{PURPLE} --kmh 1 --forward down --origin=-41.3,174.8 --bearing 200",
        f"{PURPLE} --kmh 2.5 --forward left --origin=46.9,-96.8 --bearing 91",
        f"{PURPLE} --kmh 4 --forward right --closed --origin=-37.8,-58.3 --bearing 310",
        f"{PURPLE} --kmh 6 --closed --bearing 0",
        f"{PURPLE} --video --kmh 2 --closed --origin=-34,18.5 --bearing 145",
        f"{PURPLE} --video --kmh 6 --forward down --origin=56.5,-3 --bearing 260",
        f"{PURPLE} --video --kmh 4 --forward left --size 1920x1440 --origin=-12,-75",
        f"{PURPLE} --video --kmh 5 --forward right --size 1920x1440 --closed",
    ],
    "consumer": [
        f"{PURPLE} --gnss consumer --kmh 1.5",
        f"{PURPLE} --gnss consumer --kmh 4 --closed --forward left",
        f"{PURPLE} --gnss consumer --kmh 3 --video",
    ],
    "no-fix": [
        f"{PURPLE} --no-fix 0,9",
        f"{PURPLE} --no-fix 17,36 --closed",
        f"{PURPLE} --no-fix 4,12 --video --kmh 4",
        f"{PURPLE} --no-fix 3,999 --kmh 3",
    ],
    "blind": [f"{PURPLE} --blind 13,19", f"{PURPLE} --blind 14,17 --video --kmh 4 --closed"],
    "rows": [
        f"{PURPLE} --passes 6 --length 6 --size 2000x1500 --gnss {gnss} {way}"
        for gnss in ("rtk", "consumer")
        for way in ("--kmh 4", "--kmh 3.5 --closed", "--kmh 2.5 --forward left --bearing 170")
    ],
}
COLUMNS = {
    "healthy": "healthy_plants",
    "abnormal": "abnormal_plants",
    "found": "found",
    "duplicates": "duplicates",
    "false": "false_flags",
    "unplaced": "without_position",
    "unseen as seen": "unseen_plants_shown_as_seen",
    "p95 m": "error_p95_m",
    "stated m": "stated_accuracy_median_m",
    "inside": "inside_stated_accuracy",
    "right row": "right_row",
    "along p95 m": "along_error_p95_m",
}
COUNTS = 7  # of the columns can be added up


def main() -> None:
    parser = arguments(__doc__, 3000)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        purple = import_purple(options.shared, Path(temporary) / "purple")
        for suite in options.suites:
            print(f"\n{suite}\n{'  '.join(COLUMNS)}  most stated m  gap m2  drive")
            rows = []
            for number, settings in enumerate(SUITES[suite]):
                seed = options.seed + 20 * list(SUITES).index(suite) + number
                render(
                    options.shared,
                    drive := options.keep / f"{suite}-{seed}",
                    f"{settings} --seed {seed}",
                )
                _, figures = replay(options.shared, drive, purple)
                most_m = max(
                    (f["properties"]["accuracy_m"] or 0 for f in figures["features"]), default=0
                )
                rows.append(
                    [*(figures[key] for key in COLUMNS.values()), most_m, figures["gap_m2"]]
                )
                print(_line(rows[-1]), settings.removeprefix(PURPLE), flush=True)
            print(
                _line([sum(column) for column in list(zip(*rows, strict=True))[:COUNTS]]), "in all"
            )


def _line(values: list[Any]) -> str:
    titles = [*COLUMNS, "most stated m", "gap m2"]
    return "  ".join(
        f"{value!s:>{len(title)}}" for value, title in zip(values, titles, strict=False)
    )


if __name__ == "__main__":
    main()
