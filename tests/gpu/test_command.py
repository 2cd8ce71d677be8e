import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
@pytest.mark.stand_in
def test_the_checks_for_hardware_run_on_the_stand_in():
    command = [sys.executable, "-m", "tests.gpu", "--stand-in", "--skip", "suite"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "| Occupancy, against the driver's | 540 of 540 agree | pass |" in result.stdout
    assert result.stdout.count("| pass |") == 4
