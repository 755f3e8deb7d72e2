"""`run`, on a drawn drive played in real time, with a real gpsd and a real logger."""

import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import pytest

from edge_node.logger.store import Store
from edge_node.simulation.drive import Drive
from edge_node.simulation.playback import free_port, play, real_gpsd, udp_camera
from edge_node.simulation.recording import write_nmea, write_video
from tests.rtsp_stand_in import rtsp_camera
from tests.tools import (
    assert_each_plant_once,
    edge_node,
    features,
    ground,
    refusal,
    service,
    write_settings,
)

LATENCY_S = 0.4  # left out, it would put every plant 22 cm wrong
DYED = Drive(21, length_m=4.5, passes=1, abnormal=0.3, symptoms=("dyed",), size_wh=(960, 720))


@contextmanager
def cart(folder, drive, model, scheme):
    """Gives the running node, the camera's and the receiver's lines, and plays nothing yet."""
    write_video(drive, folder / "drive.mp4", per_s=30)
    write_nmea(drive, folder / "drive.nmea")
    camera, gpsd, endpoint = free_port(), free_port(), f"tcp://127.0.0.1:{free_port()}"
    login = "cart:secret@" if scheme == "rtsp" else ""
    settings = write_settings(
        folder / "cart.toml",
        drive,
        camera={"source": f"{scheme}://{login}127.0.0.1:{camera}", "latency_s": LATENCY_S},
        gnss={"gpsd": f"127.0.0.1:{gpsd}", "accuracy_m": 5.0},  # RTK must be learned from gpsd
        inference={"models": [str(model)]},
        link={"logger": endpoint},
    )
    with ExitStack() as stack:
        options = "--data", folder / "data", "--listen", endpoint
        stack.enter_context(service("logger", *options, ready="Listening"))
        node = stack.enter_context(service("run", "--config", settings, ready="No fixes from gpsd"))
        receiver = stack.enter_context(real_gpsd(gpsd))
        time.sleep(1)  # for the node to find gpsd
        send = stack.enter_context({"udp": udp_camera, "rtsp": rtsp_camera}[scheme](camera))
        yield node, send, receiver
        node.stop()
    found, coverage = folder / "findings.geojson", folder / "coverage.geojson"
    edge_node("export", folder / "data", "--out", found, "--coverage", coverage)


@pytest.mark.parametrize(
    ("scheme", "drive"),
    [("udp", Drive(22, length_m=6, passes=1, abnormal=0.2, size_wh=(1920, 1080))), ("rtsp", DYED)],
)
def test_a_live_drive_reaches_the_logger_whole(tmp_path, dye, scheme, drive):
    with cart(tmp_path, drive, dye if drive is DYED else "starter", scheme) as (node, *lines):
        play(tmp_path / "drive.mp4", tmp_path / "drive.nmea", *lines, LATENCY_S)
        with closing(Store(tmp_path / "data")) as store:
            assert store.season().findings  # while the cart still runs
    matches = assert_each_plant_once(drive, tmp_path / "findings.geojson", within_m=0.15)
    assert all(pair.finding["accuracy_m"] <= 0.2 for pair in matches)
    assert ground(tmp_path / "coverage.geojson", "gap").is_empty
    assert not ground(tmp_path / "coverage.geojson", "seen").is_empty
    assert "secret" not in node.log + (tmp_path / "findings.geojson").read_text()
    with closing(Store(tmp_path / "data")) as store:
        ((_, health),) = store.season().runs
    assert (health.finished, health.findings, health.backend) == (True, len(matches), "onnxruntime")


def test_a_camera_that_drops_out_leaves_a_gap_and_comes_back(tmp_path, dye):
    drive = replace(DYED, length_m=7.5, abnormal=0.4)
    with cart(tmp_path, drive, dye, "udp") as (node, send, receiver):
        start = time.monotonic()

        def faulty(data):
            if not 3.5 < time.monotonic() - start < 8:
                send(data)

        play(tmp_path / "drive.mp4", tmp_path / "drive.nmea", faulty, receiver, LATENCY_S)
    assert "No pictures" in node.log
    assert not ground(tmp_path / "coverage.geojson", "gap").is_empty
    assert max(f["properties"]["driven_m"] for f in features(tmp_path / "findings.geojson")) > 6


def test_a_cart_needs_a_live_camera(tmp_path, dye):
    settings = write_settings(tmp_path / "cart.toml", DYED)
    assert "names no camera" in refusal("run", "--config", settings, "--model", dye)
    write_settings(settings, DYED, camera={"source": "drive.mp4"})
    assert "edge-node replay" in refusal("run", "--config", settings, "--model", dye)
