"""The unit of work that is sent to a process or a cluster."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from contnet._machine import Machine
from contnet._types import Progress, no_progress
from contnet.models._resources import this_machine

Rows: TypeAlias = list[dict[str, Any]]
Data: TypeAlias = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Task:
    """Cells that are cheaper together, and the function that gives the rows of each."""

    function: Callable[[Sequence[Any], Data, Machine], Sequence[Rows]]
    cells: Sequence[Any]

    def __call__(self, data: Data, progress: Progress = no_progress) -> list[Rows]:
        results = self.function(self.cells, data, this_machine(progress=progress))
        # Through JSON, so that fresh rows have exactly the types of cached ones.
        plain: list[Rows] = json.loads(json.dumps(results, default=lambda value: value.tolist()))
        return plain
