"""
Writing your own Simulator
==========================

``FunctionSimulator`` suits most Python models. Write a subclass when the model has a set-up of its
own, such as data files. Here a house warms and cools with its boiler and the weather. We have read
its thermometer for a day, and forecast the next.
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    Forcing,
    Forecast,
    HistoryMatch,
    InitialCondition,
    Observations,
    ParameterSpace,
    Pipeline,
    Simulator,
    Study,
    plot,
    sobol,
    testing,
)
from discframe.running import inspect

scratch = TemporaryDirectory()
timetable = Path(scratch.name, "boiler.txt")
timetable.write_text("6 7 8 17 18 19 20 21")  # the hours at which the boiler is on

# %%
# The class
# ---------
# A subclass needs ``space`` and ``simulate``. The rest is optional.
#
# - ``settings`` lists what the model holds fixed, with defaults. Only these can be perturbed. A
#   series is a DataArray, so that a perturbation knows its grid.
# - ``coords`` labels the arrays that ``simulate`` returns.
# - With ``vectorised``, each input is an array over the runs. A setting gains that axis only while
#   it is perturbed, so the code below broadcasts it.
# - ``fast`` says that runs are cheap enough for analyses to do without an emulator.
# - ``identity`` adds what discframe cannot see in the code: here, the contents of a file.

hours = np.arange(1, 49)
weather = xr.DataArray(6 - 4 * np.cos(np.pi * (hours - 3) / 12), {"time": hours})


class House(Simulator):
    space = ParameterSpace({"loss": (0.02, 0.2), "heating": (0.5, 4.0)})
    vectorised = True
    fast = True

    def __init__(self, timetable, outside):
        self.timetable = timetable
        self.settings = {"outside": outside, "start": 16.0}
        self.coords = {"time": hours}

    def simulate(self, inputs, settings, seed):
        loss, heating = inputs["loss"], inputs["heating"]  # each (runs,)
        outside = np.broadcast_to(settings["outside"], (len(loss), len(hours)))
        boiler = np.isin(hours % 24, np.loadtxt(self.timetable))
        inside = [settings["start"]]
        for air, lit in zip(outside.T, boiler, strict=True):
            inside.append(inside[-1] + loss * (air - inside[-1]) + heating * lit)
        return {"temperature": np.column_stack(inside[1:])}

    def identity(self):
        return [super().identity(), self.timetable.read_text()]


house = House(timetable, weather)

# %%
# Check it
# --------
# ``check_simulator`` makes a few runs, and is silent if all is well. The second class declares
# ``start`` and then ignores it, so an assessment would find that the start does not matter.

testing.check_simulator(house)


class Careless(House):
    def simulate(self, inputs, settings, seed):
        return super().simulate(inputs, {**settings, "start": 16.0}, seed)


try:
    testing.check_simulator(Careless(timetable, weather))
except testing.ConformanceError as error:
    print(error)

# %%
# From the class to a forecast
# ----------------------------
# We make up the real house. It starts warmer than the model does, and its street is not the
# weather station. It is read every three hours, and the second day is kept back.

rng = np.random.default_rng(1)
street = weather.values + 1.2 * np.sin(hours / 7)
truth = {"loss": [0.07], "heating": [2.0]}
real = house.run(truth, {"outside": [street], "start": [17.0]}).outputs
readings = real.squeeze(drop=True).sel(time=hours[2::3]) + rng.normal(0, 0.2, 16)
first = Observations(readings.sel(time=slice(0, 24)), sd=0.2)
second = Observations(readings.sel(time=slice(25, 48)), sd=0.2)

study = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(sd=1.5)),
        DiscrepancyAssessment(
            [
                Forcing("outside", sd=1.0, timescale=8, signed=True),  # it may freeze
                InitialCondition("start", sd=1.0),
            ],
            external=ExternalDiscrepancy(sd=0.1),
            inputs=20,
        ),
        HistoryMatch(),
        Forecast({"temperature": {"time": slice(25, 48)}}),
    ]
).run(Study(house, first, seed=1))
print(study.forecast.check(second))
plot.forecast(study, later=second)

# %%
# The later readings agree with the forecast. They lie low together, since an error in the weather
# lasts for hours. The start is the larger source of discrepancy for the first ten hours or so, and
# the weather from then on.

plot.discrepancy_sources(study)

# %%
# Stale runs
# ----------
# A study with a folder files its runs under the simulator's identity. Once the timetable changes,
# the old runs are set aside with a warning, which we quieten here. Without ``identity`` they would
# be used again.

log = logging.getLogger("discframe")
log.setLevel(logging.ERROR)
folder, design = Path(scratch.name, "study"), sobol(house.space, 8)
before = Study(house, folder=folder).simulate(design)
timetable.write_text("6 7 8")
after = Study(house, folder=folder).simulate(design)
log.setLevel(logging.NOTSET)
for each in before, after:
    print(f"Mean temperature: {each.runs.outputs['temperature'].mean():.1f}")
print("Stale runs:", sum(inspect(folder).stale.values()))
scratch.cleanup()
