"""Process listing and polling."""

import subprocess
import time
from collections.abc import Callable


def list_processes() -> dict[int, tuple[int, str]]:
    """Map the pid of each non-zombie process to its parent pid and command line."""
    listing = subprocess.check_output(["ps", "-Awwo", "pid=,ppid=,stat=,args="], text=True)
    rows = (command.split(None, 3) for command in listing.splitlines())
    return {int(row[0]): (int(row[1]), row[-1]) for row in rows if row[2][0] != "Z"}


def list_children(parent: int, substring: str = "") -> list[int]:
    return [
        pid
        for pid, (parent_pid, command) in list_processes().items()
        if parent_pid == parent and substring in command
    ]


def list_descendants(parent: int) -> list[int]:
    return [pid for child in list_children(parent) for pid in (child, *list_children(child))]


def wait_until[Value](condition: Callable[[], Value], timeout_seconds: float = 60) -> Value:
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {timeout_seconds} s.")
        time.sleep(0.02)
    return value
