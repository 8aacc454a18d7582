"""
Wrapping a program
==================

A program models a cooling casting. It reads an input file, writes a table as Fortran would, and
sometimes crashes. We match and forecast it without changing it.
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import xarray as xr
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    Observations,
    ParameterSpace,
    Pipeline,
    Study,
    plot,
)
from discframe_adapters import SubprocessSimulator

# %%
# The program
# -----------
# A script stands in for the compiled program. The template is its input file, with gaps.

scratch = TemporaryDirectory()
base = Path(scratch.name)
(base / "cool.py").write_text("""
from math import exp
loss, start, room = (float(line.split()[0]) for line in open("cool.in"))
if loss > 0.45:
    raise SystemExit("time step too long")
with open("cool.out", "w") as out:
    for hour in range(1, 11):
        heat = room + (start - room) * exp(-loss * hour)
        print(f"{hour:4d} {heat:14.6E}".replace("E", "D"), file=out)
print("final =", heat)
""")
(base / "cool.in.jinja").write_text(
    "{{ loss }}  ! per hour\n{{ start }}  ! degrees C\n{{ room }}  ! degrees C\n"
)

# %%
# The simulator
# -------------
# ``room`` is a setting, so that a perturbation can change it. ``coords`` says what a whole run
# holds, so that a table which stops early is a failed run.


def casting(*more):
    return SubprocessSimulator(
        [sys.executable, "-S", "cool.py"],
        ParameterSpace({"loss": (0.1, 0.5), "start": (400, 700)}),
        settings={"room": 20.0},
        templates=["cool.in.jinja"],
        outputs=[{"file": "cool.out", "header": ["time", "temperature"]}, *more],
        coords={"time": range(1, 11)},
        timeout=30,
        base=base,
        folder="runs",
    )


runs = casting().run({"loss": [0.2, 0.48], "start": [500, 500]})
print(runs.errors[1].replace(str(base), "."))

# %%
# Match, assess and forecast
# --------------------------
# The workshop is warmer than the program assumes, by an amount that we do not know. A run that
# crashes is logged as a warning, and the study goes on. Here we quieten the log, and count them.

log = logging.getLogger("discframe")
log.setLevel(logging.ERROR)
measured = xr.DataArray([436.0, 346.5, 274.0, 221.5], {"time": [1, 2, 3, 4]})
study = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(sd=8), waves=2),
        DiscrepancyAssessment(
            [FixedParameter("room", stats.norm(27, 3))],
            inputs=8,
            draws=12,
            draws_alone=0,
        ),
        HistoryMatch(waves=1),
        Forecast(),
    ]
).run(Study(casting(), Observations({"temperature": measured}, sd=1.5), seed=1))
log.setLevel(logging.NOTSET)
print(study.runs)
print(study.forecast)
plot.forecast(study)

# %%
# A new output from old runs
# --------------------------
# Each run's folder is kept, so what the program printed can be read with no new run.

again = casting("stdout").run({"loss": [0.2], "start": [500]})
print(f"final: {again.outputs['final'].item():.1f}")
scratch.cleanup()
