"""A rendered drive, played in real time through a real gpsd into `run` and on to `logger`."""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.drives import EDGE_NODE, call, import_purple, render, score
from edge_node.simulation.playback import free_port, play, real_gpsd, udp_camera

LATENCY_S = 0.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="holds tools/ and data/")
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--kmh", type=float, default=2)
    parser.add_argument("--model", help="by default the plants are dyed, for the colour rule")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        drive, dye = folder / "drive", "" if options.model else "--purple --abnormal 0.25"
        render(options.shared, drive, f"--video --kmh {options.kmh} --seed {options.seed} {dye}")
        model = options.model or import_purple(options.shared, folder / "purple")
        _play(drive, str(model), folder)
        findings, coverage = folder / "findings.geojson", folder / "coverage.geojson"
        call(*EDGE_NODE, "export", folder / "logger", "--out", findings, "--coverage", coverage)
        states = [
            part["properties"]["state"] for part in json.loads(coverage.read_text())["features"]
        ]
        scores = score(options.shared, drive, findings) | {"gaps": states.count("gap")}
        print(json.dumps(scores, indent=1))


def _play(drive: Path, model: str, folder: Path) -> None:
    camera, gpsd, logger = free_port(), free_port(), f"tcp://127.0.0.1:{free_port()}"
    settings = (drive / "cart.toml").read_text()
    (folder / "cart.toml").write_text(
        settings.replace("[gnss]", f'[gnss]\ngpsd = "127.0.0.1:{gpsd}"')
        + f'[camera]\nsource = "udp://127.0.0.1:{camera}"\nlatency_s = {LATENCY_S}\n'
        + f'[link]\nlogger = "{logger}"\n'
    )
    with ExitStack() as stack:
        receiver = stack.enter_context(real_gpsd(gpsd))
        for command in (
            ["logger", "--data", str(folder / "logger"), "--listen", logger],
            ["run", "--config", str(folder / "cart.toml"), "--model", model],
        ):
            process = stack.enter_context(subprocess.Popen([*EDGE_NODE, *command]))
            stack.callback(process.terminate)
        time.sleep(4)
        video, send = next(drive.glob("DCIM/*/*.MP4")), stack.enter_context(udp_camera(camera))
        play(video, drive / "track.nmea", send, receiver, LATENCY_S)


if __name__ == "__main__":
    main()
