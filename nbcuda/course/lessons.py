"""Giving a student a copy of the lessons."""

import contextlib
from pathlib import Path

from nbcuda.diagnostics import Error

_HERE = Path(__file__).parent


def originals() -> list[Path]:
    """A wheel has them in the package, and a checkout beside it."""
    packaged = _HERE / "notebooks"
    return sorted(
        (packaged if packaged.is_dir() else _HERE.parents[1] / "notebooks").glob("*.ipynb")
    )


def copy_to(folder: Path) -> list[Path]:
    """Gives those that were missing. Whatever is there already stays as it is."""
    made = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for lesson in originals():
            with contextlib.suppress(FileExistsError), (folder / lesson.name).open("xb") as copy:
                copy.write(lesson.read_bytes())
                made.append(folder / lesson.name)
    except OSError as error:
        raise Error(f"cannot copy the lessons to {folder}: {error.strerror}") from None
    return made
