import atexit
import itertools
import os
from types import SimpleNamespace
from unittest import mock

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from tests.notebook.browser import chromium, lab  # noqa: F401 - These are fixtures.


@pytest.fixture
def notebook():
    """Runs cells in a real IPython shell. Cells with one `id` are edits of one cell."""
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    ids = itertools.count()

    def run(cell, id=None):
        with capture_output() as captured:
            result = shell.run_cell(cell, store_history=True, cell_id=id or f"cell-{next(ids)}")
        shown = [output.data for output in captured.outputs]
        text = captured.stdout + captured.stderr
        return SimpleNamespace(text=text, shown=shown, error=result.error_in_exec)

    run.shell, run.names = shell, shell.user_ns
    with mock.patch.dict(os.environ):  # The extension changes the environment.
        start = "%load_ext nbcuda\nimport nbcuda, numpy as np\nx = np.zeros(1, np.int32)"
        assert not run(start).error
        yield run
    InteractiveShell.clear_instance()
    atexit.unregister(shell.atexit_operations)  # Each shell would collect all garbage at the exit.
