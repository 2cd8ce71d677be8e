"""nvcc's plan for a program of one file, and running that plan's two branches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from nbcuda.toolchain import host
from nbcuda.toolchain.job import Job, compiler_settings
from nbcuda.toolchain.steps import precompiled

# A plan must have these steps in this order. Any other plan is left to nvcc.
_STEPS = (
    r"gcc .* -E .*",
    r"cudafe\+\+ .* --gen_module_id_file .*",
    r"gcc .* -E .*",
    r'"\$CICC_PATH/cicc" .* --module_id_file_name "kernel\.module_id" .*',
    r"ptxas .*",
    r"fatbinary .*",
    rf"gcc .* -c -x c\+\+ .*{re.escape(precompiled.FILES)}\s*",
    r"g\+\+ .*",
)
# cudafe++ writes an id for the file, from which cicc names static symbols. To start early, cicc
# makes its own, which is the same unless the two compilers see other symbols in the source.
_HOSTS_ID, _DEVICES_ID = "kernel.module_id", "device.module_id"


@dataclass(frozen=True)
class Plan:
    """The commands, which are for a shell, and the variables that nvcc sets for them."""

    variables: dict[str, str]
    host_branch: str
    device_branch: str
    compile: str
    link: str

    @classmethod
    def parse(cls, listing: str) -> "Plan | None":
        """Reads what `nvcc --dryrun` prints. The result is None unless it is the usual plan."""
        variables, steps = {}, []
        for line in listing.splitlines():
            if variable := re.fullmatch(r"#\$ (\w+)=(.*)", line):
                variables[variable[1]] = variable[2]
            else:
                steps.append(line.removeprefix("#$ "))
        if len(steps) != len(_STEPS) or not all(map(re.fullmatch, _STEPS, steps)):
            return None
        return cls(variables, " && ".join(steps[:2]), " && ".join(steps[2:6]), *steps[6:])


def run_nvcc(job: Job, words: Sequence[str], folder: Path) -> "CompletedProcess[str]":
    """Returns the status and the messages of nvcc with these arguments, and leaves its files."""
    nvcc = [str(job.nvcc.path), *words]
    is_usual = job.phase == "program" and not (job.nvcc.is_wrapped or compiler_settings())
    if job.steps_at_once and is_usual:
        plan = Plan.parse(host.run([*nvcc, "--dryrun"], folder).stdout)
        if plan and (results := _run(plan, folder, job.steps_at_once > 1)):
            log = "".join(result.stdout for result in results)
            return CompletedProcess(nvcc, results[-1].returncode, log)
    return host.run(nvcc, folder)


def _run(plan: Plan, folder: Path, side_by_side: bool) -> "list[CompletedProcess[str]] | None":
    """Returns the results in nvcc's order, up to the first failure, or None if nvcc must run."""
    shell = host.Shell(folder, plan.variables)
    given = f'--module_id_file_name "{_HOSTS_ID}"'
    early = plan.device_branch.replace(
        given, f"--gen_module_id_file --module_id_file_name {_DEVICES_ID}"
    )
    with shell.started(early if side_by_side else ":") as finish_early:
        results = [shell.run(plan.host_branch)]
        if results[-1].returncode:
            return results
        header = precompiled.header_for(plan.compile, shell)
        results.append(finish_early() if side_by_side else shell.run(plan.device_branch))
    if results[-1].returncode:
        return results
    if side_by_side and (folder / _HOSTS_ID).read_bytes() != (folder / _DEVICES_ID).read_bytes():
        return None
    results.append(precompiled.compile_host(plan.compile, shell, header))
    return results if results[-1].returncode else [*results, shell.run(plan.link)]
