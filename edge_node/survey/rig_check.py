"""Whether the rig's settings fit how the image moves against GNSS."""

from edge_node.survey.view import Step

LEG_JITTERS = 20  # a leg is this long, so that the receiver's jitter is lost in it
SHORTEST_LEG_M, ENOUGH_M = 1.5, 8.0
AGREEING = (0.8, 1.25)


class RigCheck:
    def __init__(self) -> None:
        self._start: Step | None = None
        self._image_m = self._gnss_m = 0.0
        self._onward = 0j

    def add(self, step: Step) -> str | None:
        """What is wrong, every few metres for as long as something is."""
        start = self._start
        if not (step.position and start and start.position):
            self._start = step
            return None
        gnss_m = abs(start.position.offset(step.position))
        if gnss_m < max(SHORTEST_LEG_M, LEG_JITTERS * step.position.jitter_m):
            return None
        self._start = step
        # While the cart stands, a cheap receiver wanders as far.
        drift_m = step.position.drift_m_per_s * (step.clock_s - start.clock_s)
        if start.pose.stretch != step.pose.stretch or drift_m > gnss_m / 4:
            return None
        antenna = -step.view.rig.antenna_to_camera
        self._image_m += abs(step.pose.local(antenna) - start.pose.local(antenna))
        self._gnss_m += gnss_m
        self._onward += start.pose.on_cart(step.pose.at)
        if self._gnss_m < ENOUGH_M:
            return None
        ratio, self._image_m, self._gnss_m = self._image_m / self._gnss_m, 0.0, 0.0
        onward, self._onward = self._onward, 0j
        if not AGREEING[0] < ratio < AGREEING[1]:
            return (
                f"The picture moves {ratio:.2f} m for each metre that GNSS reports, so plants "
                "may be miscounted and misplaced. Check `swath_m`, and that the camera looks down."
            )
        if abs(onward) > ENOUGH_M / 2 and onward.real < abs(onward) / 2:
            edge = step.view.leading_edge(onward)
            return f"Positions are off, as `forward` is wrong: the edge that leads is `{edge}`."
        return None
