"""The memory that is available to this process, on its machine and in its cgroups."""

from collections.abc import Iterator
from pathlib import Path

import psutil

# By controller, for cgroups v2 and v1: the mount point, the limit file, and the statistic of
# unreclaimable memory. Total usage would include the page cache, which grows to any limit.
_CGROUP_LAYOUTS = {
    "": ("sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}


def get_available_bytes(root: Path = Path("/")) -> int:
    return max(0, min([psutil.virtual_memory().available, *_iterate_cgroup_headroom(root)]))


def _iterate_cgroup_headroom(root: Path) -> Iterator[int]:
    """A limit may be set on any ancestor of the process's cgroup. psutil reads none of them."""
    cgroup_file = root / "proc/self/cgroup"
    for line in cgroup_file.read_text().splitlines() if cgroup_file.exists() else ():
        _, controller, group_path = line.split(":", 2)
        if controller not in _CGROUP_LAYOUTS:
            continue
        mount, limit_name, statistic = _CGROUP_LAYOUTS[controller]
        group = Path(group_path.lstrip("/"))
        for directory in (root / mount / level for level in (group, *group.parents)):
            limit = directory / limit_name
            if limit.exists() and (text := limit.read_text().strip()) != "max":
                tokens = (directory / "memory.stat").read_text().split()
                yield int(text) - int(tokens[tokens.index(statistic) + 1])
