"""Downloading a small file, with progress and limits."""

import io
from dataclasses import dataclass

from contnet._types import Progress

TIMEOUT_SECONDS = 15.0


def download(url: str, largest: int, progress: Progress) -> bytes:
    """The content at `url`. Any failure is an `OSError` with a short reason."""
    import pooch
    import requests

    content = io.BytesIO()
    meter = _Meter(f"Downloading {url.rsplit('/', 1)[-1]}", largest, progress)
    try:
        pooch.HTTPDownloader(progressbar=meter, timeout=TIMEOUT_SECONDS)(url, content, None)
    except requests.Timeout as error:
        raise OSError(f"no answer within {TIMEOUT_SECONDS:g} s") from error
    except requests.HTTPError as error:
        raise OSError(str(error).partition(" for url")[0]) from error
    except requests.RequestException as error:
        raise OSError("the connection failed or broke off") from error
    return content.getvalue()


@dataclass
class _Meter:
    """The part of tqdm's interface that pooch calls."""

    stage: str
    largest: int
    progress: Progress
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done += size
        if self.done > self.largest:
            raise OSError("it is far larger than it should be")
        self.progress(self.stage, self.done, self.total or self.largest)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.progress(self.stage, self.done, self.done)
