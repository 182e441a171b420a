"""The folder of received objects, with the queues of what is still to be done to each.

    objects/3f/3f9c….dcm     named by a digest of what was received, and never by a UID
    queue/3f9c….judge        empty; its time is that of the arrival
    queue/3f9c….forward
    incoming/                objects that are still arriving

It needs no database, so a busy one cannot stop objects from being received and forwarded.
"""

from enum import StrEnum
from pathlib import Path


class Task(StrEnum):
    JUDGE = "judge"
    FORWARD = "forward"


def object_path(storage: Path, name: str) -> Path:
    return storage / "objects" / name[:2] / f"{name}.dcm"


def ticket(path: Path, task: Task) -> Path:
    """The file that stands in a queue for the received object at `path`."""
    return path.parents[2] / "queue" / f"{path.stem}.{task}"


def is_queued(path: Path) -> bool:
    """Whether a received object is still to be judged or forwarded, and so must not be removed."""
    return any(ticket(path, task).exists() for task in Task)
