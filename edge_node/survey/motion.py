"""How the cart moved between two frames, from their pixels alone.

All depths turn alike in the image, but what lies lower shifts less, and the rig does not move at
all. The swath is measured at the canopy, so the shift that counts is the fastest well-attested one.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_node.settings import Rig
from edge_node.survey.glance import CELLS_WH, Glance
from edge_node.survey.position import Points
from edge_node.survey.view import View

FEATURES = 700
FIT_PX = 1.5
LEAST_MATCHES = 10
LEAST_CELLS = 4  # one leaf can resemble another; a spread of them does not
CANOPY_SHARE = 0.08  # of the matches: fewer are a tall weed or a stake
DEEPEST = 2.2  # the soil's distance from the camera over the canopy's


@dataclass(frozen=True)
class Features:
    glance: Glance
    view: View  # of the glance
    pixels: Points
    descriptors: NDArray[np.uint8]


@dataclass(frozen=True)
class Motion:
    """A point on the cart now was at `shift + turn * point` on the cart before."""

    turn: complex
    shift: complex
    layered: bool  # something lower was seen as well, so that the shift is not the soil's


def find_features(glance: Glance, rig: Rig) -> Features:
    # Equalised, or the features would all be on whatever has most contrast, such as the rig.
    even = cv2.createCLAHE(4.0, CELLS_WH).apply(glance)
    orb = cv2.ORB.create(FEATURES, nlevels=1, edgeThreshold=16, patchSize=23, fastThreshold=25)
    points, descriptors = orb.detectAndCompute(even, None)
    pixels = np.array([complex(*point.pt) for point in points], complex) + (0.5 + 0.5j)
    view = View(rig, (glance.shape[1], glance.shape[0]))
    return Features(glance, view, pixels, np.asarray(descriptors))


def motion_between(before: Features, now: Features) -> Motion | None:
    if min(len(before.pixels), len(now.pixels)) < LEAST_MATCHES:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(before.descriptors, now.descriptors)
    pixels = now.pixels[[match.trainIdx for match in matches]]
    old = before.view.on_cart(before.pixels[[match.queryIdx for match in matches]])
    new = now.view.on_cart(pixels)
    fit_m = FIT_PX * now.view.m_per_px

    def cells(chosen: NDArray[np.bool_]) -> int:
        side = now.view.size_wh[0] / CELLS_WH[0]
        return len(set(zip(pixels[chosen].real // side, pixels[chosen].imag // side, strict=True)))

    still = np.abs(old - new) < fit_m
    still_share = cells(still) / cells(np.ones_like(still))
    if still_share < 0.6:
        layer = np.zeros_like(still)
        layer[~still] = _largest_layer(old[~still], new[~still], fit_m)
        if layer.sum() >= LEAST_MATCHES and cells(layer) >= LEAST_CELLS:
            return _canopy(old[~still], new[~still], layer[~still], fit_m)
    return Motion(1 + 0j, 0j, layered=True) if still_share >= 0.4 else None


def _largest_layer(old: Points, new: Points, fit_m: float) -> NDArray[np.bool_]:
    if len(old) >= LEAST_MATCHES:
        source, target = (np.stack([points.real, points.imag], 1) for points in (new, old))
        fit, inliers = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=fit_m)
        if fit is not None and abs(np.hypot(*fit[0, :2]) - 1) < 0.1:
            return np.asarray(inliers.ravel(), bool)
    return np.zeros(len(old), bool)


def _canopy(old: Points, new: Points, layer: NDArray[np.bool_], fit_m: float) -> Motion:
    turn, shift = _rigid(old[layer], new[layer])
    if abs(shift) < 2 * fit_m:
        return Motion(turn, shift, layered=False)
    shifts = (old - turn * new) * abs(shift) / shift  # along the way + i across it
    along = shifts.real
    possible = (np.abs(shifts.imag) < 1.5 * fit_m) & (along > abs(shift) / DEEPEST)
    possible &= along < abs(shift) * DEEPEST
    peers = possible & possible[:, None] & (np.abs(along - along[:, None]) < fit_m)
    attested = peers.sum(1) >= max(LEAST_MATCHES, CANOPY_SHARE * possible.sum())
    if not attested.any():
        return Motion(turn, shift, layered=False)
    fastest, slowest = along[attested].max(), along[attested].min()
    canopy = possible & (np.abs(along - fastest + fit_m / 2) < 1.5 * fit_m)
    if canopy.sum() >= layer.sum() / 2:
        turn, _ = _rigid(old[canopy], new[canopy])
    layered = fastest - slowest > max(3 * fit_m, 0.07 * fastest)
    return Motion(turn, complex(np.mean(old[canopy] - turn * new[canopy])), layered)


def _rigid(old: Points, new: Points) -> tuple[complex, complex]:
    turn = np.exp(1j * np.angle(np.vdot(new - new.mean(), old - old.mean())))
    return complex(turn), complex(old.mean() - turn * new.mean())
