"""A queue in which callers take turns."""

from collections import deque
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Turns(Generic[Item]):
    """Each caller's items leave in order, one for each time round."""

    def __init__(self) -> None:
        self._queues: dict[str, deque[Item]] = {}
        self.callers: deque[str] = deque()
        """Those who have an item waiting, in the order of their turns."""

    def has(self, caller: str) -> bool:
        return caller in self._queues

    def put(self, caller: str, item: Item) -> None:
        if caller not in self._queues:
            self._queues[caller] = deque()
            self.callers.append(caller)
        self._queues[caller].append(item)

    def take(self) -> Item:
        caller = self.callers.popleft()
        item = self._queues[caller].popleft()
        if self._queues[caller]:
            self.callers.append(caller)
        else:
            del self._queues[caller]
        return item
