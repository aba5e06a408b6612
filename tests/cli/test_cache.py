import os

from contnet.data.files import cache_folder
from contnet.reproducers import cache
from contnet.reproducers.cells import Context


def square(cell, data, resources):
    return [{"square": cell**2}]


def computed(cells):
    context = Context()
    context.run_cells("", square, cells)
    return context.cells_computed


def test_clearing_keeps_usps_unless_asked_and_a_users_files_always(contnet):
    assert "0 cells, 0 bytes" in contnet("cache").out
    computed([1, 2, 3])
    usps, own = cache_folder() / "usps/zip.test.gz", cache_folder() / "cells/notes.json"
    usps.parent.mkdir()
    usps.write_bytes(bytes(5000))
    own.touch()
    shown = contnet("cache").out
    assert all(
        part in shown for part in (str(cache_folder()), "3 cells, 12.3 kB", "1 file, 5.0 kB")
    )
    assert contnet("cache", "--usps").status == 2
    assert "Removed 3 files" in contnet("cache", "--clear").out
    assert (usps.exists(), computed([1, 2, 3])) == (True, 3)
    assert "Removed 4 files" in contnet("cache", "--clear", "--usps").out
    assert (usps.exists(), own.exists()) == (False, True)


def test_the_cells_that_were_used_longest_ago_are_pruned(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2 * 4096)
    computed([1, 2, 3, 4])
    for entry in cache.cached_cells():
        os.utime(entry.path, (1e9, 1e9))
    assert computed([1, 3, 5]) == 1
    assert len(cache.cached_cells()) == 3
    assert computed([1, 3, 5]) == 0


def test_a_run_looks_for_abandoned_files_once_and_not_for_each_cell(monkeypatch):
    listed = []
    monkeypatch.setattr("contnet.data.files._remove_abandoned", listed.append)
    assert computed([1, 2, 3]) == 3
    assert [folder.name for folder in listed] == ["cells"]
