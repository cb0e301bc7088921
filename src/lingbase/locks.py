"""Locks that the operating system holds, so they die with their owner."""

from __future__ import annotations

import os
import sys
import time

from lingbase.files import StrPath

if sys.platform == "win32":
    import msvcrt

    def _open(path: StrPath) -> int:
        return os.open(os.path.join(path, ".lock") if os.path.isdir(path) else path, os.O_RDWR | os.O_CREAT)

    def _take(descriptor: int, *, wait: bool, shared: bool = False) -> bool:
        while True:
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            except PermissionError:
                if not wait:
                    return False
                time.sleep(0.005)
            else:
                return True

else:
    import fcntl

    def _open(path: StrPath) -> int:
        try:
            return os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)

    def _take(descriptor: int, *, wait: bool, shared: bool = False) -> bool:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


class FileLock:
    """An exclusive lock on a folder, or on a file (created if missing). One object serves one holder."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds (for good if None), and return whether the lock was taken."""
        descriptor = _open(self.path)
        deadline = time.monotonic() + (timeout or 0)
        taken = False
        try:
            while not (taken := _take(descriptor, wait=timeout is None)) and time.monotonic() < deadline:
                time.sleep(0.005)
        finally:
            if taken:
                self._descriptor = descriptor
            else:
                os.close(descriptor)
        return taken

    def fileno(self) -> int:
        """The descriptor of a held lock. A child that inherits it holds the lock until it exits."""
        if self._descriptor is None:
            raise ValueError(f"The lock on {os.fspath(self.path)} is not held.")
        return self._descriptor

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def __enter__(self) -> FileLock:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def is_locked(path: StrPath) -> bool:
    """Tell whether a live process holds this lock."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        # A shared probe, so that two probes never take each other for the holder.
        return not _take(descriptor, wait=False, shared=True)
    finally:
        os.close(descriptor)
