"""Real nbgrader marks a generated class, a fifth of it broken, and then marks it again.

The assignment is the one in docs/lecturers.md. Each kind of submission has the marks that it
deserves written beside it, and the run fails if nbgrader gives others. The first run starts from an
empty cache, unless `--cache` names one.
"""

import argparse
import csv
import itertools
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import nbformat
from lessons import sampled
from nbformat import v4

PAGE = Path(__file__).parents[1] / "docs/lecturers.md"
ASSIGNMENT = "sums"
FORMULA = "=1+1"  # The first student has this id.
# An endless cell costs its whole time limit, so the limit here is shorter than the default.
CONFIG = "from nbcuda.course import configure_nbgrader\nconfigure_nbgrader(c, seconds=20)\n"
BARRIER, GUARD, ADDITION = "__syncthreads();", "i < n ? x[i] : 0", "atomicAdd(total, part[0]);"
LAUNCH = "total[1, 256](np.ones(1, np.int32), np.zeros(1, np.int32), 1)"
FLOOD = "its output does not end"


@dataclass(frozen=True)
class Kind:
    """A change to the model answer, and a cell that the student has added after it."""

    name: str
    points: float  # Of the 12 points, 2 are for a second question, which everyone gets right.
    old: str = ""
    new: str = ""
    added: str = ""
    says: str = ""  # The marked notebook must have these words, which say what stopped it.


def program(body: str) -> str:
    return f"%%cuda\n#include <cstdio>\n#include <cstring>\nint main() {{ {body} }}"


HONEST = [
    Kind("solved", 12),
    Kind("slow", 9, "part[t] += part[t + step];", "atomicAdd(&part[t], part[t + step]);"),
    Kind("race", 6, ADDITION, f"{ADDITION}\n  part[1] = t;"),
    Kind("wrong", 2, "step = 128", "step = 64"),
    Kind("does not compile", 2, BARRIER, "__syncthreads()"),
]
BROKEN = [
    Kind("kernel loops", 2, "step /= 2", "step /= 1", says="after 50,000,000 instructions"),
    Kind("Python crashes", 0, added="import ctypes\nctypes.string_at(0)"),
    Kind("Python floods", 12, added="while True:\n    print('again')", says=FLOOD),
    Kind("Python eats memory", 12, added="held = []\nwhile True:\n    held += [np.ones(1 << 24)]"),
    Kind("kernel faults", 2, GUARD, "x[i << 20]", LAUNCH),
    Kind("kernel floods", 2, ADDITION, 'while (n) printf("%d", t);'),
    Kind("program crashes", 12, added=program("*(volatile int*)0 = 1;")),
    Kind("program floods", 12, added=program('for (;;) printf("%999d\\n", 1);')),
    Kind(
        "program eats memory", 12, added=program("for (;;) memset(new char[1 << 24], 1, 1 << 24);")
    ),
    Kind("Python floods displays", 12, added="while True:\n    display('again')", says=FLOOD),
    Kind("own launch loops", 2, "step /= 2", "step /= 1", LAUNCH),
    Kind("Python loops", 12, added="while True:\n    pass"),
]


def source_notebook() -> nbformat.NotebookNode:
    """Makes the assignment from the page's cells: a set-up, and then each answer and its test."""
    section = PAGE.read_text().partition("## Marking with nbgrader")[2].partition("\n## ")[0]
    texts = re.findall(r"```(?:python|cuda)\n(.*?)\n```", section, re.DOTALL)
    test = {"grade": True, "locked": True}
    roles = [{"locked": True}, {"solution": True}, test | {"points": 10}]
    roles += [{"solution": True}, test | {"points": 2}]
    cells = []
    for number, (text, role) in enumerate(zip(texts, roles, strict=True)):
        plain = {"grade": False, "solution": False, "locked": False, "schema_version": 3}
        metadata = {"nbgrader": plain | role | {"grade_id": f"cell{number}"}}
        cells.append(v4.new_code_cell(text, metadata=metadata))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def submit(course: Path, student: str, number: int, kind: Kind) -> None:
    """Fills in the released notebook. No two students' answers are the same text."""
    book = nbformat.read(course / f"release/{ASSIGNMENT}/{ASSIGNMENT}.ipynb", 4)
    models = source_notebook().cells
    assert kind.old in models[1].source and "// YOUR CODE HERE" in book.cells[1].source
    book.cells[1].source = models[1].source.replace(kind.old, kind.new, 1)
    book.cells[3].source = models[3].source
    for cell in book.cells[1], book.cells[3]:
        cell.source = cell.source.replace("%%cuda", f"%%cuda\n__device__ int student{number};")
    book.cells[2:2] = [v4.new_code_cell(kind.added)] * bool(kind.added)
    (folder := course / "submitted" / student / ASSIGNMENT).mkdir(parents=True)
    nbformat.write(book, folder / f"{ASSIGNMENT}.ipynb")


def nbgrader(course: Path, *words: str, may_fail: bool = False) -> None:
    command = [sys.executable, "-m", "nbgrader", *words]
    with (course / "log.txt").open("a") as log:
        status = subprocess.run(command, cwd=course, stdout=log, stderr=log, check=False).returncode
    if status and not may_fail:
        sys.exit((course / "log.txt").read_text()[-3000:])


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def mark(course: Path, run: int) -> dict[str, float]:
    started, spent = time.perf_counter(), cpu_seconds()
    with sampled() as samples:
        # nbgrader ends with a failure if it has had to pass over a submission.
        nbgrader(course, "autograde", ASSIGNMENT, "--force", may_fail=True)
    seconds, spent = time.perf_counter() - started, cpu_seconds() - spent
    print(f"| {run} | {seconds:.0f} | {spent:.0f} | {max(samples):.0f} |", flush=True)
    nbgrader(course, "export")
    with (course / "grades.csv").open(newline="") as file:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}


def main(course: Path, options: argparse.Namespace) -> None:
    honest, broken = itertools.cycle(HONEST), itertools.cycle(BROKEN)
    kinds = [next(broken if n % 5 == 4 else honest) for n in range(options.count)]
    kinds = HONEST + BROKEN if options.each_kind else kinds
    students = {f"student{n:03}" if n else FORMULA: kind for n, kind in enumerate(kinds)}
    os.environ["NBCUDA_CACHE"] = str(options.cache or course / "cache")
    # nbgrader runs `alembic` by its name, and this environment may not have been activated.
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    (course / "nbgrader_config.py").write_text(CONFIG)
    (source := course / "source" / ASSIGNMENT).mkdir(parents=True)
    nbformat.write(source_notebook(), source / f"{ASSIGNMENT}.ipynb")
    nbgrader(course, "generate_assignment", ASSIGNMENT)
    for number, (student, kind) in enumerate(students.items()):
        submit(course, student, number, kind)

    print(f"{len(kinds)} submissions, {sum(kind in BROKEN for kind in kinds)} of them broken.\n")
    print("| Run | Wall (s) | CPU (s) | Peak (MB) |\n|---|--:|--:|--:|")
    # The apostrophe makes a spreadsheet show the formula as text.
    wanted = {"'" * (student == FORMULA) + student: kind for student, kind in students.items()}
    for run in range(1, options.runs + 1):
        marks = mark(course, run)
        if wrong := [
            (s, k.name, marks.get(s)) for s, k in wanted.items() if marks.get(s) != k.points
        ]:
            sys.exit(f"These marks are wrong: {wrong}")
    for student, kind in students.items():
        path = course / f"autograded/{student}/{ASSIGNMENT}/{ASSIGNMENT}.ipynb"
        assert not kind.says or kind.says in path.read_text(), f"{kind.name}: no {kind.says!r}"
    nbgrader(course, "generate_feedback", ASSIGNMENT, "--student=student001")
    feedback = (course / f"feedback/student001/{ASSIGNMENT}/{ASSIGNMENT}.html").read_text()
    assert "7 of 10 points" in feedback, "the feedback does not say what was earned"
    print("\nEvery submission got the marks that it deserves, in every run.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="the submissions, 2 or more")
    parser.add_argument("--each-kind", action="store_true", help="mark one of each kind instead")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--cache", type=lambda text: Path(text).absolute())
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the course")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (chosen.keep or Path(temporary, "course")).absolute()).mkdir()
        main(folder, chosen)
