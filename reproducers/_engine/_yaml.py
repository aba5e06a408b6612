"""Reading a YAML file of settings strictly, keeping the line of each key."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from contnet._errors import InputError

LARGEST_FILE = 256_000
DEEPEST_NESTING = 20
MOST_ALIASES = 100
MOST_VALUES = 100_000

_TEXT = "tag:yaml.org,2002:str"

KeyPath = tuple[str, ...]


class _Loader(yaml.SafeLoader):
    """Reads numbers as people mean them. To YAML 1.1, 1e-12 is text, 010 is 8 and 1:30 is 90."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"),
    "-+.0123456789",
)
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: _decimal(node.value))


def _decimal(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[-+]?\d[\d_]*", text) else text


@dataclass(frozen=True)
class Settings:
    """Values by key, where they came from, and the line of each key if that was a file."""

    values: dict[str, Any]
    source: str
    lines: dict[KeyPath, int] = field(default_factory=dict)


def read_settings(path: Path) -> Settings:
    try:
        with path.open("rb") as stream:
            content = stream.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from error
    if len(content) > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE:,} bytes, the limit for a config.")
    return parse_settings(content, str(path))


def parse_settings(content: bytes, source: str) -> Settings:
    lines: dict[KeyPath, int] = {}
    try:
        text = _decode(content)
        _check_size(text, source)
        root = yaml.compose(text, _Loader)
        if root is None:
            raise InputError(f"{source} is empty. Start from the output of --print-config.")
        if not isinstance(root, yaml.MappingNode):
            found = "a list" if isinstance(root, yaml.SequenceNode) else "plain text"
            raise InputError(f"{source} holds {found} at the top, not lines such as `seed: 0`.")
        _index_keys(root, source, lines)
        return Settings(yaml.load(text, _Loader), source, lines)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.") from error
    # PyYAML's constructors let these out for values such as `2020-13-45` or `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from error


def _decode(content: bytes) -> str:
    if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = content.decode("utf-16")
    else:  # Keys and values are ASCII, so another encoding can only affect a comment.
        text = content.decode("utf-8-sig", errors="replace")
    return text.replace("\N{NO-BREAK SPACE}", " ").expandtabs()


def _check_size(text: str, source: str) -> None:
    """Runs on the flat stream of events, before anything recursive sees the document."""
    depth = aliases = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > DEEPEST_NESTING:
            raise InputError(f"{source} is nested more than {DEEPEST_NESTING} levels deep.")
        if aliases > MOST_ALIASES:
            raise InputError(f"{source} has more than {MOST_ALIASES} aliases.")


def _index_keys(root: yaml.Node, source: str, lines: dict[KeyPath, int]) -> None:
    """Fill `lines`. Refuses repeated keys, and aliases that expand without bound."""
    pending: list[tuple[yaml.Node, KeyPath]] = [(root, ())]
    visited = 0
    while pending:
        node, path = pending.pop()
        visited += 1
        if visited + len(pending) > MOST_VALUES or len(path) > DEEPEST_NESTING:
            raise InputError(
                f"{source} expands to over {MOST_VALUES:,} values or {DEEPEST_NESTING} levels."
            )
        if isinstance(node, yaml.SequenceNode):
            pending.extend((item, (*path, str(index))) for index, item in enumerate(node.value))
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode) or key.tag != _TEXT:
                    raise InputError(f"{source}, line {line}: a key must be a plain name.")
                here = (*path, key.value)
                if here in lines:
                    raise InputError(
                        f"{source}, line {line}: {key.value!r} is given twice, first on line "
                        f"{lines[here]}. Keep one."
                    )
                lines[here] = line
                pending.append((value, here))
