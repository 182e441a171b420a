"""Which row of the table each prediction is of. Where that is in doubt, nothing is guessed."""

import filecmp
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from sidemark.evaluation.predictions import Prediction, PredictionError

Pairs = dict[int, str]
"""One way to understand the paths: the index of each prediction that fits, to its row's file."""

_FIX = "give both in the same form, such as absolute paths"


def tidy(path: str) -> str:
    """Windows and macOS spell the same path in their own ways."""
    return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/")))


def base_name(path: str) -> str:
    return posixpath.basename(tidy(path))


class Places:
    """Gives one name to a file, whatever folder or link it was reached from."""

    def __init__(self) -> None:
        self._real = lru_cache(maxsize=100_000)(os.path.realpath)

    def __call__(self, folder: Path, path: str) -> str:
        parent, name = posixpath.split(posixpath.join(folder.as_posix(), path.replace("\\", "/")))
        return tidy(f"{self._real(parent)}/{name}")


def match(
    files: Sequence[str], table: Path, predictions: Sequence[Prediction], source: Path
) -> Pairs:
    """`files` are the rows' cells in `table`, and `predictions` were read from `source`."""
    place = Places()
    rows = {place(table.parent, file): file for file in files}

    def seen_from(folder: Path, paths: Sequence[str | None]) -> Pairs:
        found = ((index, place(folder, path)) for index, path in enumerate(paths) if path)
        return {index: rows[name] for index, name in found if name in rows}

    if exact := seen_from(Path(), [each.location for each in predictions]):
        return exact
    paths = [each.path for each in predictions]
    ways = [seen_from(folder, paths) for folder in (Path(), table.parent, source.parent)]
    if any(ways):
        pairs = _settled(ways, paths, one_each=False)
    else:
        pairs = _settled(_by_endings(files, paths), paths, one_each=True)
    for index, file in pairs.items():
        if index not in ways[0]:
            _refuse_namesake(table.parent / file, Path(paths[index].replace("\\", "/")))
    return pairs


def _by_endings(files: Sequence[str], paths: Sequence[str]) -> list[Pairs]:
    """For images that were read elsewhere: a way for each folder that one side adds in front."""
    whole = {tidy(file): file for file in files}
    ways: dict[tuple[str, str], Pairs] = defaultdict(dict)
    indexes: dict[str, list[int]] = defaultdict(list)
    for index, path in enumerate(map(tidy, paths)):
        indexes[path].append(index)
        for folder, ending in _endings(path):
            if ending in whole:
                ways["prediction", folder][index] = whole[ending]
    for name, file in whole.items():
        for folder, ending in _endings(name):
            for index in indexes.get(ending, ()):
                ways["label", folder][index] = file
    return list(ways.values())


def _endings(path: str) -> Iterator[tuple[str, str]]:
    return ((path[:at], path[at + 1 :]) for at, letter in enumerate(path) if letter == "/")


def _settled(ways: Sequence[Pairs], paths: Sequence[str], *, one_each: bool) -> Pairs:
    """All the ways together if they never clash; else those that explain every prediction."""
    merged = {index: file for way in ways for index, file in way.items()}
    if not (clash := _clash(ways, paths, one_each)):
        return merged
    complete = [way for way in ways if len(way) == len(merged)]
    if not complete or _clash(complete, paths, one_each):
        raise PredictionError(f"{clash}; {_FIX}")
    return complete[0]


def _clash(ways: Sequence[Mapping[int, str]], paths: Sequence[str], one_each: bool) -> str | None:
    files: dict[int, str] = {}
    claims: dict[str, str] = {}
    for index, file in (pair for way in ways for pair in way.items()):
        if (other := files.setdefault(index, file)) != file:
            return f"the prediction for {paths[index]} fits the labels of both {other} and {file}"
        if one_each and (other := claims.setdefault(file, tidy(paths[index]))) != tidy(
            paths[index]
        ):
            return f"the label of {file} fits the predictions for both {other} and {paths[index]}"
    return None


def _refuse_namesake(labelled: Path, predicted: Path) -> None:
    if labelled.is_file() and predicted.is_file() and not filecmp.cmp(labelled, predicted):
        raise PredictionError(
            f"the label of {labelled} and the prediction for {predicted.absolute()} "
            f"have one name, but are of different images; {_FIX}"
        )
