"""How many plants are found, and how well placed, on rendered drives. See docs/figures.md."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from bench.drives import EDGE_NODE, call, import_purple, render, score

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
    "starter": [f"--length 18 --kmh 3 {canopy}" for canopy in ("", "--closed") * 3],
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--shared", type=Path, required=True, help="holds tools/ and data/")
    parser.add_argument("--seed", type=int, default=3000, help="of the first drive")
    parser.add_argument("--model", default="starter", help="for the starter suite")
    parser.add_argument("--photos", help="for the starter suite, in place of the test photographs")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the drives for another time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        purple = import_purple(options.shared, Path(temporary) / "purple")
        for suite in options.suites:
            print(f"\n{suite}\n{'  '.join(COLUMNS)}  most stated m  gap m2  drive")
            rows = []
            for number, settings in enumerate(SUITES[suite]):
                seed = options.seed + 20 * list(SUITES).index(suite) + number
                settings += f" --seed {seed}" + f" --photos {options.photos}" * bool(options.photos)
                drive = (options.keep or Path(temporary)) / f"{suite}-{seed}"
                render(options.shared, drive, settings)
                model = options.model if suite == "starter" else purple
                rows.append(_replayed(options.shared, drive, model, Path(temporary) / "out"))
                print(_line(rows[-1]), settings.removeprefix(PURPLE), flush=True)
                if not options.keep:
                    shutil.rmtree(drive)
            print(
                _line([sum(column) for column in list(zip(*rows, strict=True))[:COUNTS]]), "in all"
            )


def _replayed(shared: Path, drive: Path, model: object, out: Path) -> list[Any]:
    config = drive / "cart.toml"
    call(*EDGE_NODE, "replay", drive / "DCIM", "--config", config, "--model", model, "--out", out)
    scores = score(shared, drive, out / "findings.geojson")
    features = json.loads((out / "findings.geojson").read_text())["features"]
    most_m = max((feature["properties"]["accuracy_m"] or 0 for feature in features), default=0)
    gap_m2 = json.loads((out / "summary.json").read_text())["gap_m2"]
    shutil.rmtree(out)
    return [*(scores[key] for key in COLUMNS.values()), most_m, gap_m2]


def _line(values: list[Any]) -> str:
    titles = [*COLUMNS, "most stated m", "gap m2"]
    return "  ".join(
        f"{value!s:>{len(title)}}" for value, title in zip(values, titles, strict=False)
    )


if __name__ == "__main__":
    main()
