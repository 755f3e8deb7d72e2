"""Rendering and scoring drives with the field tools, make_drive.py and score_drive.py."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

EDGE_NODE = (sys.executable, "-m", "edge_node")


def call(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))}\n{done.stderr}")
    return done.stdout


def render(shared: Path, drive: Path, options: str) -> None:
    if not (drive / "drive.json").exists():
        call(sys.executable, shared / "tools/make_drive.py", drive, *options.split())


def score(shared: Path, drive: Path, findings: Path) -> dict[str, Any]:
    return dict(json.loads(call(sys.executable, shared / "tools/score_drive.py", drive, findings)))


def import_purple(shared: Path, folder: Path) -> Path:
    graph = shared / "data/purple.onnx"
    call(*EDGE_NODE, "import", graph, "--classes", "healthy,purple", "--out", folder)
    return folder
