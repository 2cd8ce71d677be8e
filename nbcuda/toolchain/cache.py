"""The content-addressed disk cache. It is disposable: delete the folder at any time.

An entry is written under a temporary name and renamed, so readers never see half of one. It ends in
its own SHA-256, so an entry that was damaged anyway is a miss. A program that opens an entry by its
path sees that trailer, so the entry's format must say where its own data ends, as ELF does. A lock
for each missing entry lets one process build it while the others wait.

An entry's modification time is the time of its last use. When the cache outgrows `MOST_BYTES`, the
least recently used entries are deleted.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import platform
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import platformdirs

from nbcuda.diagnostics import ToolchainError
from nbcuda.toolchain import progress, scratch

MOST_BYTES = 1 << 30
# A process that has just been given an entry's path has yet to open it, so such entries are kept.
_RECENT_SECONDS = 600
# The holder of a lock may have been suspended, so after this long a process builds for itself.
_PATIENCE_SECONDS, _POLL_SECONDS = 120, 0.02
_LONG_TEXT = 10_000
_DIGEST_SIZE = hashlib.sha256().digest_size
_ENTRIES = "[0-9a-f]" * 2 * _DIGEST_SIZE
_ACTIVITIES = {
    "nvcc": "Compiling with nvcc",
    "kernels": "Compiling the kernel for this processor",
    "core": "Building a part of the CPU engine, which is needed only once",
    "runtime": "Building one of CUDA's libraries for the CPU engine, which is needed only once",
}
_written_since_trim: dict[Path, int] = {}


def folder() -> Path:
    chosen = os.environ.get("NBCUDA_CACHE") or platformdirs.user_cache_dir("nbcuda")
    return Path(chosen).expanduser().absolute()


def check() -> str:
    """Describes the cache, or raises `ToolchainError` if it cannot be written."""
    with building(entry("nvcc")):
        size = sum(stat.st_size for _, stat in _stats(folder(), _ENTRIES))
    return f"{folder()} holds {size >> 20:,} of at most {MOST_BYTES >> 20:,} MiB"


def entry(kind: str, *inputs: object) -> Path:
    """Returns the path at which the result of these inputs belongs. The key is their `repr`.

    The processor is part of each key, as a cluster's x86 and Arm machines may share a home folder.
    """
    key = repr((platform.machine(), *map(_shortened, inputs)))
    return folder() / kind / hashlib.sha256(key.encode()).hexdigest()


def _shortened(item: object) -> object:
    return _digest_of_text(item) if isinstance(item, str) and len(item) > _LONG_TEXT else item


@functools.lru_cache(8)
def _digest_of_text(text: str) -> bytes:
    """A module's PTX can have megabytes, and is in the key of each kernel at each run of a tool."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):  # A read-only cache still serves what it has.
        os.utime(path)
    return _contents(path)


def write(path: Path, data: bytes) -> None:
    with _writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        _trim_if_due(len(data))
        with scratch.folder_in(folder()) as drafts:
            draft = drafts / path.name
            draft.write_bytes(data + hashlib.sha256(data).digest())
            draft.replace(path)


def ensure(path: Path, make: Callable[[], bytes]) -> Path:
    """Makes the entry unless it is there and whole. If `make` raises, nothing is stored."""
    if read(path) is None:
        with building(path):
            if read(path) is None:
                write(path, make())
    return path


def ensure_if_recurring(path: Path, make: Callable[[], bytes]) -> Path | None:
    """Returns an entry that pays only if it is used often, and so is not made at the first request.

    The result is None at that request, and whenever `make` has given no bytes.
    """
    request = path.with_name(digest(path.name.encode()))
    if not path.exists() and read(request) is None:
        write(request, b"")
        return None
    return None if is_empty(ensure(path, make)) else path


def is_empty(path: Path) -> bool:
    """Whether an entry has no bytes, which is how a maker records that it cannot make one."""
    return path.stat().st_size <= _DIGEST_SIZE


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@functools.cache
def source_digest(package: Path) -> str:
    """Returns a digest of the Python and the tables in one of nbcuda's own folders."""
    files = sorted([*package.rglob("*.py"), *package.rglob("*.csv")])
    return digest(b"\0".join(file.read_bytes() for file in files))


@contextlib.contextmanager
def building(path: Path) -> Iterator[None]:
    """Waits for any other builder of the entry, so the caller should look for the entry again.

    A cache that cannot be written is refused here, before any work is done. The lock only saves
    work: two builders of one entry would merely replace each other's equal results.
    """
    lock = path.with_suffix(".lock")
    with _writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch.folder_in(folder()):  # This fails if there is no room for even a byte.
            file = lock.open("wb")
    with file, progress.announced(_ACTIVITIES.get(path.parent.name, "Compiling")):
        _wait_for_lock(file)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)  # A forked child may have the file open too.
            with contextlib.suppress(OSError):
                lock.unlink()


def _wait_for_lock(file: IO[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_POLL_SECONDS)
        except OSError:  # Some cluster file systems have no locks.
            return


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolchainError(
            f"cannot write to the cache in {folder()}: {error.strerror}; "
            "set NBCUDA_CACHE to a folder that has room and can be written"
        ) from error


def _contents(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data, trailer = stored[:-_DIGEST_SIZE], stored[-_DIGEST_SIZE:]
    return data if hashlib.sha256(data).digest() == trailer else None


def _trim_if_due(size: int) -> None:
    """Trims the cache at a process's first write and seldom after, since that lists every entry."""
    root, slack = folder(), MOST_BYTES // 16
    written = _written_since_trim.get(root, slack) + size
    if written >= slack:
        _trim(root, MOST_BYTES - slack - size)
        written = 0
    _written_since_trim[root] = written


def _trim(root: Path, most_bytes: int) -> None:
    recent = time.time() - _RECENT_SECONDS
    entries = sorted(_stats(root, _ENTRIES), key=lambda pair: pair[1].st_mtime)
    excess = sum(stat.st_size for _, stat in entries) - most_bytes
    for path, stat in entries:
        if excess <= 0 or stat.st_mtime > recent:
            break
        with contextlib.suppress(OSError):
            # The trailer proves that the file is nbcuda's, whatever folder NBCUDA_CACHE names.
            if _contents(path) is not None and path.stat().st_mtime <= recent:
                path.unlink()
                excess -= stat.st_size
    # A killed process leaves its lock file, and version 0.1.0 also left its drafts beside entries.
    for path, stat in (*_stats(root, f"{_ENTRIES}.lock"), *_stats(root, ".writing-*")):
        if stat.st_mtime <= recent:
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _stats(root: Path, pattern: str) -> Iterator[tuple[Path, os.stat_result]]:
    """Yields the matching files in the root's folders, less any that are deleted meanwhile."""
    for kind in root.iterdir():
        with contextlib.suppress(OSError):
            for path in kind.glob(pattern):
                with contextlib.suppress(OSError):
                    yield path, path.stat()
