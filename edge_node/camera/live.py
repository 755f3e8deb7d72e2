"""A live camera: a V4L2 device, or a UDP or RTSP stream."""

import logging
import math
import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

import av

from edge_node.arrivals import Arrivals
from edge_node.camera.decoded import Decoded, Decoder
from edge_node.camera.frame import EXAMINED_S, MISSING_S, TICK_S, Frame
from edge_node.errors import InputError
from edge_node.gnss.gpsd import Receiver
from edge_node.settings import Camera

_OPTIONS = {
    "v4l2": {},
    "udp": {"overrun_nonfatal": "1", "buffer_size": "8388608"},
    "rtsp": {"rtsp_transport": "tcp"},
}
OPEN_S, STALL_S, RETRY_S = 5.0, 2.0, 0.3
SETTLE_S = 0.5  # opening a stream holds back its first frames, so their arrival says little
QUEUED_FRAMES = 24
LATENCY_DOUBT_S, UNKNOWN_LATENCY_S = 0.05, 0.5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Capture:
    picture: Decoded
    sent_s: float  # on the camera's clock
    arrivals: Arrivals  # of that clock; it knows more by the time that the frame is taken up
    opened_s: float


class LiveCamera:
    def __init__(self, settings: Camera) -> None:
        self._settings = settings
        try:
            address = urlsplit(settings.source)
        except ValueError as error:
            raise InputError(
                f"The camera's `source` is no address ({error}). Correct it."
            ) from error
        self._kind = "v4l2" if settings.source.startswith("/dev/") else address.scheme
        if self._kind not in _OPTIONS:
            raise InputError(
                "The camera's `source` must be a device such as /dev/video0, or start with udp:// "
                "or rtsp://. For a recording, use `edge-node replay`."
            )
        # Without a password, which has no place in a log or a finding.
        self.name = address._replace(netloc=address.netloc.rpartition("@")[2], query="").geturl()
        self._captures: queue.Queue[_Capture] = queue.Queue(QUEUED_FRAMES)
        self._complaint = ""
        if settings.latency_s is None:
            log.warning(
                "The camera's `latency_s` is not set, so accuracy_m allows for %.1f s of driving.",
                UNKNOWN_LATENCY_S,
            )

    def listen(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._capture(stop)
                cause = "the stream ended"
            except (av.FFmpegError, OSError) as error:
                cause = (
                    "nothing arrives" if isinstance(error, av.ExitError) else str(error.strerror)
                )
            if not stop.is_set():
                self._complain(f"No pictures from {self.name}", f" ({cause}); trying on.")
            stop.wait(RETRY_S)

    def frames(self, receiver: Receiver, stop: threading.Event) -> Iterator[Frame]:
        """Ends once `stop` is set and the frames taken until then are handed on."""
        latency_s = self._settings.latency_s
        doubt_s = UNKNOWN_LATENCY_S if latency_s is None else LATENCY_DOUBT_S
        last_s = -math.inf
        while not (stop.is_set() and self._captures.empty()):
            try:
                capture = self._captures.get(timeout=TICK_S)
            except queue.Empty:
                # Far enough back that a camera which returns now brings nothing older.
                arrived_s, picture = time.monotonic() - MISSING_S, None
            else:
                time.sleep(max(capture.opened_s + SETTLE_S - time.monotonic(), 0))
                arrived_s, picture = capture.arrivals.local(capture.sent_s), capture.picture
            clock_s = arrived_s - (latency_s or 0)
            if clock_s > last_s:
                last_s = clock_s
                yield Frame(self.name, clock_s, *receiver.locate(clock_s, doubt_s), picture)

    def _capture(self, stop: threading.Event) -> None:
        with av.open(
            self._settings.source,
            format="v4l2" if self._kind == "v4l2" else None,
            options={"analyzeduration": "200000"} | _OPTIONS[self._kind] | self._settings.options,
            timeout=(OPEN_S, STALL_S),
        ) as container:
            arrivals, opened_s, examined_s = Arrivals(), time.monotonic(), -math.inf
            if not container.streams.video:
                return
            decoder = Decoder(container.streams.video[0])
            for packet in container.demux(container.streams.video[0]):
                now_s = time.monotonic()
                if stop.is_set():
                    return
                if packet.pts is not None and packet.time_base:
                    sent_s = float((packet.dts or packet.pts) * packet.time_base)
                    if now_s > opened_s + SETTLE_S and not arrivals.follows(sent_s, now_s):
                        arrivals, examined_s = Arrivals(), -math.inf
                    arrivals.add(sent_s, now_s)
                for frame in decoder.decode(packet):
                    if frame.time is not None and frame.time - examined_s >= EXAMINED_S:
                        examined_s = frame.time
                        self._offer(_Capture(Decoded(frame), examined_s, arrivals, opened_s))

    def _offer(self, capture: _Capture) -> None:
        try:
            self._captures.put_nowait(capture)
        except queue.Full:
            self._complain("The node cannot keep up", ", and drops frames. Slow down.")
        else:
            if self._complaint and self._captures.qsize() < QUEUED_FRAMES / 2:
                log.info("Pictures from %s come through.", self.name)
                self._complaint = ""

    def _complain(self, trouble: str, detail: str) -> None:
        if trouble != self._complaint:
            log.warning("%s%s", trouble, detail)
        self._complaint = trouble
