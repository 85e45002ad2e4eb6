"""Runs a job in a fresh process with an empty compile cache. This module is also that process's main."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from clearwing.tools.bench.measure import Job, Measurement, Status, measure
from clearwing.tools.scripts import UsageError


def measure_in_fresh_process(job: Job, timeout: float) -> Measurement:
    """Return the job's measurement, whatever becomes of the process. A user's mistake is raised again here."""
    with tempfile.TemporaryDirectory(prefix="clearwing-bench-") as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps(job))
        environment = os.environ | {
            "CLEARWING_CACHE_DIR": str(folder / "cache"),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        try:
            process = subprocess.run(
                [sys.executable, "-P", "-m", __name__, name],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Measurement(Status.TIMED_OUT, f"over {timeout:g} s; --timeout allows more")
        if not (folder / "answer").exists():
            return Measurement(Status.CRASHED, _last_words(process))
        answer: Measurement | UsageError = pickle.loads((folder / "answer").read_bytes())
    if isinstance(answer, UsageError):
        raise answer
    return answer


def _last_words(process: subprocess.CompletedProcess[bytes]) -> str:
    code = process.returncode
    ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return ": ".join([str(ending), *process.stderr.decode(errors="replace").strip().splitlines()[-1:]])


def _serve(folder: Path) -> None:
    answer: Measurement | UsageError
    try:
        answer = measure(pickle.loads((folder / "job").read_bytes()))
    except UsageError as error:
        answer = error
    (folder / "answer").write_bytes(pickle.dumps(answer))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
    os._exit(0)  # Taking Numba or JAX down in order costs longer than many a measurement.
