"""python watchdog.py PID FOLDER: once standard input closes, end a process with all its descendants, and delete FOLDER.

The pipe closes however its other end goes, so this also cleans up after a SIGKILL.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def main(pid: str, folder: str) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(int(pid))
        sys.stdin.read()
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
