"""What can go wrong in a day's driving."""

import random
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import shapely

from bench.soak.faulty_node import CLOCK, MODEL_FAILS
from bench.soak.site import Row, Site, open_site, wait_for

FAULT_S = 5.0


def kills(folder: Path, short: bool) -> Iterator[Row]:
    rng, count = random.Random(0), 6 if short else 200
    with open_site(folder) as site:
        site.node.start()
        site.logger.start()
        wait_for(lambda: "Found" in site.node.log)
        lives_s = {site.node: (0.5, 10), site.logger: (0.2, 5)}
        due_s = {each: time.monotonic() + rng.uniform(*life) for each, life in lives_s.items()}
        for _ in range(count):
            victim = min(due_s, key=due_s.__getitem__)
            time.sleep(max(due_s[victim] - time.monotonic(), 0))
            victim.end()
            victim.start()
            due_s[victim] = time.monotonic() + rng.uniform(*lives_s[victim])
        wait_for(site.well)
        yield site.finish().audit(f"{count} random kill -9s of node and logger")


def link(folder: Path, short: bool) -> Iterator[Row]:
    cut_s = 5 if short else 150
    with open_site(folder) as site:
        site.node.start()
        wait_for(lambda: site.node.log.count("Found") >= 2)
        site.logger.start()
        wait_for(site.well)
        site.line.cut = True
        time.sleep(cut_s)
        site.line.cut = False
        took_s = wait_for(lambda: (status := site.status()) and status["waiting"] < 4)
        yield Row(f"the link cut for {cut_s} s", f"caught up in {took_s:.1f} s", took_s < 40)
        site.logger.end()
        (folder / "old").mkdir()
        for path in (folder / "data").glob("store.sqlite*"):
            shutil.move(path, folder / "old")
        site.logger.start()
        wait_for(site.well)
        yield site.finish(folder / "old").audit("that, a late logger, and then an empty store")


@dataclass(frozen=True)
class _Fault:
    name: str
    begin: Callable[[], object]
    end: Callable[[], object]
    blinds: bool


def _faults(site: Site) -> list[_Fault]:
    world, node, receiver = site.world, site.node.running, site.world.receiver
    assert node

    def setting(owner: object, name: str, value: object) -> Callable[[], None]:
        return lambda: setattr(owner, name, value)

    def back_larger() -> None:
        world.width = 640
        site.gopro.plug_in()

    def limit_files(size: int) -> Callable[[], object]:
        return lambda: resource.prlimit(
            node.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY)
        )

    def date(out_s: float) -> Callable[[], object]:
        return lambda: (site.folder / CLOCK).write_text(str(out_s))

    fails, unplug = site.folder / MODEL_FAILS, setting(site.gopro, "unplugged", True)
    return [
        _Fault("the camera unplugged", unplug, site.gopro.plug_in, True),
        _Fault(
            "the camera frozen",
            setting(world, "frozen", True),
            setting(world, "frozen", False),
            True,
        ),
        _Fault("the camera back at another size", unplug, back_larger, True),
        _Fault(
            "gpsd silent",
            setting(world, "receiver", None),
            setting(world, "receiver", receiver),
            False,
        ),
        _Fault("gpsd killed", site.kill_gpsd, site.start_gpsd, False),
        _Fault(
            "the fix lost", setting(world, "fixed", False), setting(world, "fixed", True), False
        ),
        _Fault("the model failing", fails.touch, fails.unlink, True),
        _Fault("the date jumping from 1970 ahead and back", date(1e8), date(-1e8), False),
        _Fault(
            "no file writable, as on a full disk",
            limit_files(0),
            limit_files(resource.RLIM_INFINITY),
            False,
        ),
    ]


def devices(folder: Path, short: bool) -> Iterator[Row]:
    """The short version runs beside other tests, so it asks for recovery and not for speed."""
    with open_site(folder) as site:
        site.logger.start()
        site.node.start()
        wait_for(lambda: site.well() and "Found" in site.node.log)
        records = []
        for fault in _faults(site):
            from_m = site.world.north_m
            fault.begin()
            time.sleep(FAULT_S if fault.blinds or not short else 3.5)
            fault.end()
            records.append((fault, from_m, site.world.north_m, wait_for(site.well)))
            time.sleep(2.5)
        stored = site.finish()
        for fault, from_m, to_m, took_s in records:
            # Half a view reaches into either end, and freezing waits for a key frame.
            way = shapely.LineString([(from_m + 1.5, 0), (to_m - 1, 0)])
            seen, gap = (
                way.intersection(ground).length / way.length
                for ground in (stored.seen, stored.gaps)
            )
            mapped = seen == 0 and gap > 0.95 if fault.blinds else seen + gap > 0.95
            outcome = (
                f"well {took_s:.1f} s after its end; its ground is {seen:.0%} seen, {gap:.0%} gap"
            )
            yield Row(fault.name, outcome, mapped and took_s < (40 if short else 5))
        yield stored.audit("all of those in one run")
