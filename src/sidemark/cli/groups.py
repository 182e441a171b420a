"""Options that several commands take together, declared once as the fields of a dataclass."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from inspect import Parameter, signature
from typing import Any

from sidemark.errors import SettingError


@dataclass(frozen=True)
class Options:
    """Each field is annotated as a Typer option, and is named as that option is."""

    def words(self) -> list[str]:
        """Those that were given, as they can be typed again."""
        words = []
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                option = f"--{field.name.replace('_', '-')}"
                words += [option] if value is True else [option, str(value)]
        return words

    def refuse(self, *, needs: str) -> None:
        """An ignored filter or limit would be taken for one that worked."""
        if words := self.words():
            raise SettingError(f"{words[0]} needs {needs}")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each `Options` parameter in that parameter's place."""
    groups: dict[str, type[Options]] = {}
    shown: list[Parameter] = []
    for parameter in signature(command).parameters.values():
        if isinstance(kind := parameter.annotation, type) and issubclass(kind, Options):
            groups[parameter.name] = kind
            shown += signature(kind).parameters.values()
        else:
            shown.append(parameter)

    @wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    by_name = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in shown]
    gathered.__signature__ = signature(command).replace(parameters=by_name)  # type: ignore[attr-defined]
    return gathered
