"""The reference: a Markdown page for each public module, from its `__all__` and the docstrings."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import contnet

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)\n?((?: .*\n?)*)", re.MULTILINE)
_LISTS = ("Parameters", "Attributes", "Returns", "Raises")


def reference_pages(root: Path, module: ModuleType = contnet) -> dict[str, str]:
    """The text of `module`'s page and of its public modules' pages, by their file names."""
    title, entries = module.__name__, []
    further: dict[str, str] = {}
    named = {name: getattr(module, name) for name in module.__all__}
    for name, public in named.items():
        if inspect.ismodule(public):
            further |= reference_pages(root, public)
        else:
            entries.append(_entry(name, public, root, list(named.values())))
    heading = f"# Module `{title}`\n\n```{{py:module}} {title}\n```"
    text = "\n\n".join([heading, _as_markdown(inspect.getdoc(module) or ""), *entries])
    return {f"reference/{title}.md": text + "\n"} | further


def _entry(name: str, public: Any, root: Path, on_page: list[Any]) -> str:
    if not inspect.isclass(public) and not inspect.isfunction(inspect.unwrap(public)):
        return f"```{{py:data}} {name}\n```"
    source = Path(inspect.getfile(inspect.unwrap(public))).resolve().relative_to(root).as_posix()
    parts = [_as_markdown(inspect.getdoc(public) or ""), f"Source: [{source}](../{source})"]
    if not inspect.isclass(public):
        return _directive("function", name + _signature(public), parts, depth=5)
    if issubclass(public, BaseException):
        return _directive("exception", name, parts, depth=5)
    parent = next((base for base in public.__mro__[1:] if base in on_page), object)
    if parent is not object:
        parts.insert(1, f"It has the methods of {{py:class}}`{parent.__name__}`.")
    return _directive("class", name + _signature(public), parts + _members(public, parent), depth=5)


def _members(kind: type, parent: type) -> list[str]:
    """The methods and properties that contnet adds to `parent`, if they have a docstring."""
    ours = [base for base in kind.__mro__ if _is_ours(base) and base not in parent.__mro__]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    names |= {"__call__" for base in ours if "__call__" in vars(base)}
    entries = []
    for name in sorted(names):
        member = getattr(kind, name, None)
        text = [_as_markdown(inspect.getdoc(member) or "")]
        if isinstance(member, property) and member.__doc__:
            entries.append(_directive("property", name, text, depth=4))
        elif inspect.isroutine(member) and _is_ours(member) and member.__doc__:
            entries.append(_directive("method", name + _signature(member), text, depth=4))
    return entries


def _is_ours(code: Any) -> bool:
    return str(code.__module__).partition(".")[0] == "contnet"


def _directive(kind: str, heading: str, parts: list[str], depth: int) -> str:
    """An entry of Sphinx's Python domain. One that holds others needs a greater `depth`."""
    return "\n\n".join([f"{'`' * depth}{{py:{kind}}} {heading}", *parts, "`" * depth])


def _signature(function: Callable[..., Any]) -> str:
    """Without `self`, and without types, since the docstrings give the shapes."""
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(plain)))


def _as_markdown(docstring: str) -> str:
    """Docstrings are Markdown already, but for their examples and NumPy's kind of section."""
    opening, *sections = _SECTION.split(docstring)
    parts = [opening]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts += [f"**{title}**", _ENTRY.sub(_as_definition, body) if title in _LISTS else body]
    return _EXAMPLE.sub(r"```pycon\n\g<0>\n```", "\n\n".join(parts))


def _as_definition(entry: re.Match[str]) -> str:
    names, _, kind = entry[1].partition(" : ")
    meaning = " ".join(entry[2].split())
    term = ", ".join(f"`{name}`" for name in names.split(", ")) + (f": {kind}" if kind else "")
    return f"{term}\n: {meaning}\n\n" if meaning else f"{term}\n\n"
