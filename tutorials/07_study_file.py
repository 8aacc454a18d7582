"""
A study from the command line
=============================

A program that knows nothing of discframe is matched, assessed and forecast, from one TOML file.
Each command here is what you would type in a terminal.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from discframe import Study, plot

scratch = TemporaryDirectory()
lake = Path(scratch.name, "lake")


def discframe(command):
    words = [sys.executable, "-m", "discframe", *command.split()]
    done = subprocess.run(
        words, cwd=scratch.name, check=True, capture_output=True, text=True
    )
    print(done.stdout)


# %%
# A study to start from
# ---------------------
# The model is the mass of a pollutant in a lake. Put your own program in its place.

discframe("init lake")
print((lake / "study.toml").read_text())

# %%
# Count the cost, and run
# -----------------------

discframe("run lake/study.toml --plan")
discframe("run lake/study.toml")
discframe("status lake")

# %%
# A new observation arrives
# -------------------------
# The same command takes it in, and reuses every stored run that still applies.

with (lake / "observations.csv").open("a") as table:
    table.write("8,26.4\n")
discframe("run lake/study.toml")
discframe("status lake")

# %%
# The results in Python
# ---------------------
# ``lake/report.html`` has every figure. The study also opens without its simulator.

figure = plot.forecast(Study.open(lake / "store"))
scratch.cleanup()
