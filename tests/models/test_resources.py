import sys

import pytest
from threadpoolctl import threadpool_limits

from contnet import InputError
from contnet.models.computer import (
    available_memory,
    cpu_count,
    local_resources,
    parse_size,
    thread_count,
)

CGROUPS = {
    "version 2": {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/job/memory.max": "5000\n",
        "sys/fs/cgroup/job/memory.current": "2000\n",
        "sys/fs/cgroup/job/memory.stat": "anon 1500\nactive_file 300\ninactive_file 200\n",
    },
    "version 1": {
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": "2000\n",
        "sys/fs/cgroup/memory/memory.stat": "total_active_file 300\ntotal_inactive_file 200\n",
    },
}


@pytest.mark.parametrize("version", CGROUPS)
def test_a_containers_limit_counts(version, tmp_path):
    for name, content in CGROUPS[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert available_memory(tmp_path) == 3500


def test_sizes():
    assert [parse_size(s) for s in ("4GB", "1.5 g", "2MiB", 2e9)] == [4e9, 1.5e9, 2**21, 2e9]
    for size in ("", "0", "-1GB", "4 lots", float("nan")):
        with pytest.raises(InputError, match="such as 4GB"):
            parse_size(size)


@pytest.mark.skipif(sys.platform == "darwin", reason="Accelerate cannot be limited")
def test_blas_is_serial_inside_a_parallel_map_and_restored_after_it():
    with threadpool_limits(cpu_count()):
        resources = local_resources()
        assert set(resources.map(lambda _: thread_count(), range(9))) == {1}
        assert thread_count() == resources.threads == cpu_count()
