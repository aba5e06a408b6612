"""`contnet cache`: what is kept between runs."""

from typing import Annotated

import typer

from contnet.cli import console
from contnet.errors import InputError, counted


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove the finished cells.")] = False,
    usps: Annotated[
        bool, typer.Option("--usps", help="With --clear, remove the downloaded USPS too.")
    ] = False,
) -> None:
    """Show where the cache is and how large, or clear it.

    Example: contnet cache --clear
    """
    if usps and not clear:
        raise InputError("--usps goes with --clear, to remove the downloaded USPS too.")

    from contnet.data.files import cache_folder, path_text
    from contnet.reproducers.cache import MAX_BYTES, Entry, cached_cells, cached_downloads
    from contnet.resources import format_size

    def amount(entries: list[Entry], noun: str) -> str:
        return f"{counted(len(entries), noun)}, {format_size(sum(one.size for one in entries))}"

    if clear:
        unwanted = cached_cells() + cached_downloads() * usps
        for entry in unwanted:
            entry.path.unlink(missing_ok=True)
        console.show(f"Removed {amount(unwanted, 'file')}")
    console.show(f"Cache: {path_text(cache_folder())}")
    console.show(
        f"Finished: {amount(cached_cells(), 'cell')} (pruned past {format_size(MAX_BYTES)})"
    )
    console.show(f"Downloaded USPS: {amount(cached_downloads(), 'file')}")
