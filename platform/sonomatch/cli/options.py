"""Flags made from settings classes, so that each setting is declared once."""

from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic import BaseModel, ValidationError

from sonomatch.errors import InputError

type Command = Callable[..., Any]


def flags(settings: type[BaseModel]) -> Callable[[Command], Command]:
    """Add a flag for each field; a tuple's flag repeats. Nested settings are for YAML only."""

    def decorate(command: Command) -> Command:
        for name, field in reversed(settings.model_fields.items()):
            kind, multiple = _plain(field.annotation), False
            if get_origin(kind) is tuple:
                kind, multiple = _plain(get_args(kind)[0]), True
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                continue
            flag, text = "--" + name.replace("_", "-"), field.description or ""
            default: Any = field.default
            required = field.is_required()
            if not required and (default not in (None, (), False) or type(default) is int):
                shown: Any = default if multiple else [default]
                text += f"  [default: {', '.join(map(str, shown))}]"
            if kind is bool:
                flag += f"/--no-{flag[2:]}" if field.default else ""
                option = click.option(flag, name, is_flag=True, default=None, help=text)
            else:
                option = click.option(
                    flag, name, type=_type(kind), multiple=multiple, required=required, help=text
                )
            command = option(command)
        return command

    return decorate


def collect[Settings: BaseModel](
    settings: type[Settings],
    given: dict[str, Any],
    config: Path | None = None,
    defaults: dict[str, Any] | None = None,
) -> Settings:
    """Build `settings` from the given flags, over the YAML file `config`, over `defaults`."""
    typed = {
        name: value
        for name, value in given.items()
        if name in settings.model_fields and value is not None and value != ()
    }
    saved = _read_config(config, settings) if config else {}
    try:
        return settings(**((defaults or {}) | saved | typed))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            message, place = problem["msg"].removeprefix("Value error, "), problem["loc"]
            if not place:
                problems.append(message)
                continue
            if problem["type"] == "extra_forbidden":
                message = "no such setting (--help lists them)"
            name = ".".join(map(str, place))
            origin = f"--{place[0]}".replace("_", "-") if place[0] in typed else f"{config}: {name}"
            problems.append(f"{origin}: {message}; found {problem['input']!r}.")
        raise InputError("\n".join(problems)) from error


def _read_config(path: Path, settings: type[BaseModel]) -> dict[str, Any]:
    import yaml

    try:
        saved = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path}: expected YAML, found a mistake to correct: {error}") from error
    if not isinstance(saved, dict):
        raise InputError(f"{path}: expected lines of `setting: value`, found {saved!r:.60}.")
    saved = {str(name).replace("-", "_"): value for name, value in saved.items()}
    for name, field in settings.model_fields.items():
        repeats = get_origin(_plain(field.annotation)) is tuple
        if repeats and isinstance(saved.get(name), str | int | float):
            saved[name] = [saved[name]]
    return saved


def _plain(kind: Any) -> Any:
    """`kind` without its constraints and its `| None`."""
    if get_origin(kind) in (Union, UnionType, Annotated):
        return _plain(next(part for part in get_args(kind) if part is not NoneType))
    return kind


def _type(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    return click.Path(path_type=Path) if kind is Path else kind
