"""Other emulators, each run in an environment of its own on the same runs as discframe's.

A task is a dict of arrays: ``inputs`` (runs, inputs) and ``test`` (points, inputs) in the unit
cube, and ``values`` (runs, outputs). A peer answers with ``mean`` and ``sd`` (points, outputs),
and with the CPU seconds of its ``fit``.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

_SHARED = ("numpy==2.4.6", "scipy==1.17.1")
REQUIREMENTS = {
    "scikit-learn": ("scikit-learn==1.9.1", *_SHARED),
    "GPy": ("GPy==1.16.1", "matplotlib", *_SHARED),
    "GPyTorch": ("gpytorch==1.15.2", "torch==2.13.0", *_SHARED),
    "surmise": ("surmise==1.0.0", "scikit-learn==1.9.1", *_SHARED),
    "emukit": ("emukit==0.5.1", "GPy==1.16.1", "matplotlib", *_SHARED),
    "ELFI": ("elfi==0.8.8", "arviz==0.23.4", *_SHARED),
    "particles": ("particles==0.4", "numpy==1.26.4"),
    "pyabc": ("pyabc==0.13.1", *_SHARED),
}
EMULATORS = ("scikit-learn", "GPy", "GPyTorch")
"""The peers that answer the task above."""

# What hmer 1.6.2 gave on each case with its default settings, for where it cannot be run.
HMER_ACCURACY = {
    "rmse": (0.128, 0.042, 0.233, 0.151, 0.121),
    "within_2sd": (0.91, 0.82, 0.64, 0.91, 0.91),
    "within_3sd": (0.96, 0.92, 0.80, 0.97, 0.97),
}
_FOLDER = Path(__file__).parent
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def interpreter(peer):
    """The Python of a peer's environment, which is made once and kept in the user's cache."""
    key = hashlib.sha256(repr((REQUIREMENTS[peer], sys.version)).encode()).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "discframe" / "peers" / f"{peer}-{key}"
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (marker := folder / "complete").exists():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]]
        subprocess.run(install, check=True, stdout=sys.stderr)
        marker.touch()
    return python


def run(peer, task, script=None):
    """A Python peer's answer to a task, or to another kind of task by a ``script`` of its own."""
    with TemporaryDirectory() as folder:
        np.savez(file := Path(folder) / "task.npz", **task)
        command = (_FOLDER / script,) if script else (_FOLDER / "python_peers.py", peer)
        _call(interpreter(peer), *command, file)
        with np.load(file) as answer:
            return dict(answer)


def has_hmer():
    """Whether ``Rscript`` is here and can load hmer."""
    check = ["Rscript", "-e", "library(hmer)"]
    return bool(shutil.which("Rscript")) and not (
        subprocess.run(check, capture_output=True, check=False).returncode
    )


def run_hmer(task):
    """The answer of hmer, with its default settings, to one task."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for table in ("inputs", "values", "test"):
            np.savetxt(folder / table, task[table])
        _call("Rscript", _FOLDER / "hmer.R", folder)
        shape = (len(task["test"]), -1)
        moments = {part: np.loadtxt(folder / part).reshape(shape) for part in ("mean", "sd")}
        return moments | {"fit": np.loadtxt(folder / "fit")}


def _call(*command):
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | _ONE_THREAD)
