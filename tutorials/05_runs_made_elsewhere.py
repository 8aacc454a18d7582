"""
Runs made elsewhere
===================

A model of an epidemic runs on a cluster that discframe cannot reach, and sometimes crashes. We
send it tables of inputs, and match the tables that come back. The commands ``discframe design``
and ``discframe match`` do the same with no Python.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from discframe import ExternalDiscrepancy, HistoryMatch, Study, latin_hypercube, plot
from discframe.tables import read_ranges, read_runs, read_targets

# %%
# The ranges and the targets
# --------------------------
# One target is a measurement. Of the other we know only that it lies in an interval.

scratch = TemporaryDirectory()
folder = Path(scratch.name)
(folder / "ranges.csv").write_text(
    "name,lower,upper,scale\n"
    "contact,0.2,0.8,linear\n"
    "recovery,0.05,0.2,linear\n"
    "seeded,1,50,log\n"
)
(folder / "targets.csv").write_text(
    "output,value,sd,lower,upper,discrepancy_sd\n"
    "peak,3000,60,,,80\n"
    "day 20,,,500,700,20\n"
)
space = read_ranges(folder / "ranges.csv")
observations, discrepancy = read_targets(folder / "targets.csv")

# %%
# The cluster
# -----------
# This function stands in for it. It loses every twelfth run, and saves the results with
# semicolons and decimal commas, as a German spreadsheet would.


def cluster(inputs, name):
    table = inputs.to_dataframe()
    well, ill = 10_000 - table.seeded, [table.seeded]
    for _ in range(150):
        caught = table.contact * well * ill[-1] / 10_000
        well = well - caught
        ill.append(ill[-1] * (1 - table.recovery) + caught)
    table["peak"], table["day 20"] = np.max(ill, axis=0), ill[20]
    table.loc[11::12, ["peak", "day 20"]] = np.nan
    table.to_csv(folder / name, sep=";", decimal=",", index=False)
    return folder / name


# %%
# The first wave
# --------------
# ``tell`` fits emulators to the runs, and rules out what they show cannot match.

match = HistoryMatch(ExternalDiscrepancy(**discrepancy))
runs = read_runs(cluster(latin_hypercube(space, 24, seed=1), "wave1.csv"), space)
study = match.tell(Study(None, observations, runs=runs, seed=1), runs)
print(runs)
print(f"Wave 1 leaves {study.region.volume:.1%} of the space.")

# %%
# The second wave
# ---------------
# ``ask`` proposes inputs inside the region, where new runs teach most.

study = match.tell(study, read_runs(cluster(match.ask(study, 24), "wave2.csv"), space))
print(f"Wave 2 leaves {study.region.volume:.1%} of the space.")
figure = plot.inputs(study)

# %%
# What remains
# ------------
# The peak ties the contact rate to the recovery rate, and day 20 ties both to the first cases.

figure = plot.implausibility(study)
scratch.cleanup()
