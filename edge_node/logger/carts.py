"""The live carts: how each last said it was, and what its driver wants of it."""

import time
from dataclasses import dataclass

import msgspec

from edge_node.link.messages import Mode, Orders, Status
from edge_node.season.entries import Field

FORGET_S = 12 * 3600


@dataclass(frozen=True)
class Cart:
    status: Status
    heard_s: float
    orders: Orders | None

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self.heard_s


class Carts:
    def __init__(self) -> None:
        self._carts: dict[str, tuple[Status, float]] = {}
        self._orders: dict[str, Orders] = {}  # by the cart's boot

    def hear(self, status: Status) -> Orders | None:
        self._carts[status.node] = (status, time.monotonic())
        return self._orders.get(status.boot)

    def all(self) -> list[Cart]:
        carts = (
            Cart(*heard, self._orders.get(heard[0].boot)) for heard in list(self._carts.values())
        )
        return [cart for cart in carts if cart.silent_s < FORGET_S]

    def order(self, node: str, mode: Mode, field: Field | None) -> None:
        """A change of field, or a start after a finish, begins a new run. Raises KeyError."""
        status, _ = self._carts[node]
        now = self._orders.get(status.boot) or Orders(status.mode, status.start, status.field)
        key = field.id if field else None
        orders = Orders(mode, now.start + (key != now.field or now.mode == "finished" != mode), key)
        if field:
            orders = msgspec.structs.replace(orders, variety=field.variety, boundary=field.boundary)
        self._orders[status.boot] = orders
