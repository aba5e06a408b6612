"""Running tasks on a Dask cluster."""

import logging
import time
import warnings
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

from contnet.errors import InputError, RunError
from contnet.reproducers.provenance import code_checksum, data_checksum
from contnet.reproducers.workers import CellBatch, Data, Rows

try:
    import distributed
except ImportError as error:
    raise InputError(
        '--cluster needs Dask. In a clone of contnet, run: pip install ".[cluster]"'
    ) from error

CONNECT_SECONDS = 4.0
WORKER_SECONDS = 30.0
_POLL_SECONDS = 1.0


def run_on_cluster(
    tasks: Sequence[CellBatch], data: Data, address: str
) -> Generator[tuple[int, list[Rows]], None, None]:
    """Each task's position and results, as it ends. Dask reruns what a lost worker had."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Faults get one message, below.
    with _connect(address) as client:
        try:
            _require_contnet(client, address)
            with warnings.catch_warnings():
                # As a task, the data stays with the scheduler, which can hand it to any worker.
                # Scattered data would be lost with the last worker that held it.
                warnings.filterwarnings("ignore", "Sending large graph")
                shared = client.submit(dict, list(data.items()), key=f"data-{data_checksum(data)}")
            pending = {
                client.submit(_run, task, shared, code_checksum(), pure=False): index
                for index, task in enumerate(tasks)
            }
            while pending:
                for future in _finished(client, list(pending), address):
                    yield pending.pop(future), future.result()
        except distributed.KilledWorker as error:
            raise RunError(
                f"A cell killed several workers of {address}. Give each worker more memory."
            ) from error
        except (OSError, distributed.CancelledError) as error:
            raise _lost(address) from error


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--cluster {address!r} is not a scheduler's address, such as tcp://127.0.0.1:8786."
        ) from error
    except OSError as error:
        raise RunError(
            f"No Dask scheduler answered at {address} within {CONNECT_SECONDS:g} s. "
            "Start one with `dask scheduler`, or leave out --cluster."
        ) from error


def _require_contnet(client: Any, address: str) -> None:
    def installed() -> bool:  # Nested, so that it is sent by value and runs without contnet.
        from importlib.util import find_spec

        return find_spec("contnet") is not None

    answers = {
        address: client.run_on_scheduler(installed),
        **client.run(installed, on_error="ignore"),
    }
    if without := [name for name, answer in answers.items() if not answer]:
        raise RunError(f"contnet is not installed on {', '.join(without)}. Install it there.")


def _finished(client: Any, futures: list[Any], address: str) -> list[Any]:
    """Wait for some of the futures, but not for ever on a cluster that has no workers."""
    last_seen_workers = time.monotonic()
    while not (done := [future for future in futures if future.done()]):
        if client.status != "running":
            raise _lost(address)
        if client.nthreads():
            last_seen_workers = time.monotonic()
        elif time.monotonic() - last_seen_workers > WORKER_SECONDS:
            raise RunError(
                f"The scheduler at {address} has had no workers for {WORKER_SECONDS:g} s. "
                f"Start some with `dask worker {address} --nthreads 1`."
            )
        with suppress(TimeoutError):
            distributed.wait(futures, _POLL_SECONDS, return_when="FIRST_COMPLETED")
    return done


def _lost(address: str) -> RunError:
    return RunError(f"Lost the scheduler at {address}. Run again to go on from the finished cells.")


def _run(task: CellBatch, data: Data, expected_code: str) -> list[Rows]:
    if code_checksum() != expected_code:
        raise RunError("A worker has another version of contnet. Install this one and restart it.")
    return task(data)
