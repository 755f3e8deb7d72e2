"""The protocol between a cart and its logger.

The cart's DEALER socket sends a batch as one multipart message: a list of outbox numbers, and then
an Envelope for each. The logger's ROUTER commits the batch and answers with a Receipt. Every part
is MessagePack. The cart sends a batch again until it has the receipt, and the logger keeps one
message for each `id`, so that nothing is lost and nothing is stored twice.

Fields may be added, with a default. Any other change raises VERSION. Units are SI, times are
seconds since 1970 in UTC, and places are WGS 84.
"""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

VERSION = 1
LARGEST_BYTES = 4_000_000

Id = Annotated[str, Meta(pattern=r"^[a-z0-9-]{1,64}\Z")]  # fit to be a file's name
Time = Annotated[float, Meta(ge=0, le=1e10)]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-181, le=181)]  # a polygon may reach over the date line
Probability = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Ring = Annotated[list[tuple[Longitude, Latitude]], Meta(min_length=4)]
Polygon = Annotated[list[Ring], Meta(min_length=1)]  # the outline, and then its holes


class Place(Struct, frozen=True):
    lat: Latitude
    lon: Longitude
    accuracy_m: Amount  # 95% of true places lie within this radius


class Message(Struct, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    id: Id
    run: Id


class Finding(Message, frozen=True, kw_only=True):
    """One abnormal plant."""

    time: Time | None  # when it passed the image's centre line
    place: Place | None
    driven_m: Amount  # how far into the run that was
    right_m: Annotated[float, Meta(ge=-100, le=100)]  # of the camera, as the cart drove
    label: str
    score: Probability  # that it is abnormal, where it looks worst
    severity: Probability  # the same, averaged over the plant
    scores: dict[str, Probability]  # for every symptom of every model
    model: str
    frame: str  # the photograph, or the video and its time, that `photo` is cut from
    photo: bytes  # JPEG, with the plant in the middle


class Coverage(Message, frozen=True, kw_only=True):
    """A few metres of a run. It is sent after the findings on that ground."""

    seen: list[Polygon]
    missed: list[Polygon]  # driven over unseen; a gap, except where some message has it as seen
    driven_m: Amount
    unplaced_m: Amount  # the part of driven_m that is on no map, for want of a position


class Health(Message, frozen=True, kw_only=True):
    """How a run stands. The counts are since its start."""

    time: Time | None
    backend: str
    frames: int
    tiles: int
    findings: int
    unusable: dict[str, int]  # frames by fault: missing, dark, glaring, blank, blurred, frozen
    fault: str | None  # the latest frame's
    accuracy_m: Amount | None  # the latest frame's position; None without a fix
    finished: bool


Body = Finding | Coverage | Health


class Envelope(Struct, frozen=True):
    version: int
    node: str
    body: Body


class Receipt(Struct, frozen=True):
    stored: list[int]
    refused: dict[int, str]  # with the reason; the cart keeps these


class _Versioned(Struct):
    version: int


def pack(node: str, body: Body) -> bytes:
    return msgspec.msgpack.encode(Envelope(VERSION, node, body))


def unpack(data: bytes) -> Envelope:
    """Raises ValueError, with a reason to send back."""
    version = msgspec.msgpack.decode(data, type=_Versioned).version
    if version != VERSION:
        raise ValueError(f"it is of version {version}, and this logger reads {VERSION}; upgrade it")
    return msgspec.msgpack.decode(data, type=Envelope)
