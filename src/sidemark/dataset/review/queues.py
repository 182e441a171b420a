"""The lists in which a reviewer works through the images."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from itertools import chain, islice

from sidemark.dataset.review.desk import Desk
from sidemark.dataset.review.items import Item
from sidemark.dataset.review.standing import Standing, State


class Queue(StrEnum):
    TO_DO = "to_do"
    CONTRADICTED = "contradicted"
    WAITING = "waiting"
    DISPUTED = "disputed"
    DONE = "done"
    ALL = "all"


def holds(queue: Queue, item: Item, standing: Standing, person: str) -> bool:
    match queue:
        case Queue.TO_DO:
            return standing.awaits(person)
        case Queue.CONTRADICTED:
            return bool(item.doubt) and standing.awaits(person)
        case Queue.WAITING:
            return standing.state is State.WAITING and not standing.awaits(person)
        case Queue.DISPUTED:
            return standing.state is State.DISPUTED
        case Queue.DONE:
            return standing.state in (State.SINGLE, State.AGREED, State.SETTLED)
        case Queue.ALL:
            return True


def count_queues(desk: Desk, person: str, split: str) -> dict[Queue, int]:
    """Images that stand alike are asked about once, which keeps a large table's page quick."""
    alike: dict[tuple[bool, State, bool], list[Item]] = defaultdict(list)
    for item in desk.items().ordered:
        if split in ("", item.split):
            standing = desk.standing(item)
            alike[bool(item.doubt), standing.state, standing.awaits(person)].append(item)
    groups = [(items[0], desk.standing(items[0]), len(items)) for items in alike.values()]
    return {
        queue: sum(
            count for item, standing, count in groups if holds(queue, item, standing, person)
        )
        for queue in Queue
    }


def stream_queue(
    desk: Desk, queue: Queue, person: str, split: str, after: Item | None = None
) -> Iterator[Item]:
    """Those that were passed over come round again, after the last."""
    ordered = desk.items().ordered
    items: Iterator[Item] = iter(ordered)
    if after:
        items = chain(islice(ordered, after.place + 1, None), islice(ordered, after.place))
    return (
        item
        for item in items
        if split in ("", item.split) and holds(queue, item, desk.standing(item), person)
    )
