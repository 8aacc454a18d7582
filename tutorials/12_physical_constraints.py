"""
Physical constraints and cheaper models
=======================================

One point on a potential energy surface can cost hours of quantum chemistry. Much is known about the
surface before any is computed, and a cruder theory is often nearly free. We give both to an
emulator of the energy between two diatomic molecules, and see what 60 runs are then worth.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from discframe import (
    BayesLinearEmulator,
    BoundedEmulator,
    HistoryMatch,
    KnownFormEmulator,
    MultiFidelityEmulator,
    Observations,
    Study,
    SymmetricEmulator,
    diagnose,
    latin_hypercube,
    sobol,
)
from discframe.examples import potential

simulator, space = potential.simulator(), potential.SPACE

# %%
# What we know
# ------------
# The inputs are the inverse of the distance between the molecules, the tilt of each, and the twist
# between them. Nothing changes if the molecules change places, or if one is turned end over end.
# Those two moves generate a group of eight, so each run is worth eight.

symmetric = SymmetricEmulator(
    [
        {"first_tilt": "second_tilt", "second_tilt": "first_tilt"},
        {"first_tilt": "-first_tilt", "twist": "mirror(twist)"},
    ]
)

# %%
# Far apart, the energy is the dispersion -C/R⁶, and what that leaves out falls as
# 1/R⁸. And the energy cannot be below the sum of the wells between the atoms.

asymptotic = KnownFormEmulator(
    mean=lambda inputs: -potential.DISPERSION * inputs["closeness"] ** 6,
    scale=lambda inputs: inputs["closeness"] ** 8,
    emulator=symmetric,
)
constrained = BoundedEmulator(lower=potential.LEAST_ENERGY, emulator=asymptotic)

# %%
# What it is worth
# ----------------
# We fit each emulator to five designs, and test it on 1,024 other runs. Errors are in kelvin.

test = simulator.run(sobol(space, 1024))


def compare(emulators, runs):
    rows = []
    for seed in range(5):
        design = simulator.run(latin_hypercube(space, runs, seed))
        for name, emulator in emulators.items():
            found = diagnose(emulator.fit(design), test)
            rows.append((name, found.to_dataset()["rmse"].item(), found.within(1.96)))
    table = pd.DataFrame(
        rows, columns=["emulator", "rms error", "within the 95% interval"]
    )
    return table.groupby("emulator", sort=False).mean().round(2)


plain = BayesLinearEmulator()
print(
    compare(
        {"plain": plain, "symmetric": symmetric, "all constraints": constrained},
        runs=60,
    )
)

# %%
# Here are two cuts through the surface. The plain emulator does not know that the first is its own
# mirror image, nor how the second dies away. The runs stop at 12 Å.

runs = simulator.run(latin_hypercube(space, 60))
tilt, distance = np.linspace(-np.pi / 2, np.pi / 2, 101), np.linspace(9, 20, 101)
turning = {
    "closeness": 1 / 4.6,
    "first_tilt": tilt,
    "second_tilt": 1.0,
    "twist": np.pi / 2,
}
parting = {
    "closeness": 1 / distance,
    "first_tilt": 1.2,
    "second_tilt": 0.6,
    "twist": 1.0,
}
cuts = [
    ("tilt of one molecule (radians)", tilt, turning),
    ("distance (Å)", distance, parting),
]

figure, panels = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
for panel, (label, along, points) in zip(panels, cuts, strict=True):
    for name, emulator in {"plain": plain, "all constraints": constrained}.items():
        predicted = emulator.fit(runs).predict(points)
        panel.plot(along, predicted.mean["energy"], label=name)
        panel.fill_between(
            along, *(end["energy"] for end in predicted.interval()), alpha=0.2
        )
    panel.plot(along, potential.energy(*space.array(points).T), "k--", label="truth")
    panel.set(xlabel=label, ylabel="energy (K)")
panels[1].legend()

# %%
# A cheaper theory
# ----------------
# The coarse model has the wrong repulsion, and a well that is too shallow, but we can afford 200
# runs of it. They are worth most when the fine runs are few: here, 20.

coarse = potential.simulator(coarse=True).run(latin_hypercube(space, 200, 99))
both = MultiFidelityEmulator(coarse, emulator=symmetric)
candidates = {
    "plain": plain,
    "with coarse runs": MultiFidelityEmulator(coarse),
    "symmetric": symmetric,
    "symmetric, with coarse runs": both,
}
print(compare(candidates, runs=20))

# %%
# A history match with that emulator spends only fine runs. Which geometries have an energy of
# -60 K, give or take 2? We compare the share of the space that two waves of 20 runs leave with the
# share that truly matches.

observed = Observations(xr.Dataset({"energy": -60.0}), sd=2)
matches = np.abs(test.outputs["energy"].values + 60) <= 3 * 2
print(f"truly matching: {matches.mean():.1%}")
for name, emulator in {"plain": plain, "symmetric, with coarse runs": both}.items():
    study = HistoryMatch(emulator=emulator, runs=20, waves=2).run(
        Study(simulator, observed, seed=1)
    )
    kept = study.region.contains(test.inputs)
    print(
        f"{name}: {kept.mean():.1%} left, "
        f"with {kept[matches].mean():.0%} of the true matches"
    )
