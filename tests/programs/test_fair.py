import numpy as np
import pytest
from fair import FAIR
from fair.interface import fill, initialise
from scipy import stats

from discframe import FixedParameter, ParameterSpace
from discframe_adapters import FunctionSimulator

YEARS = np.arange(1900, 2101, 5)
REPORTED = [1960, 1980, 2000, 2020, 2050, 2100]
FORCING = 6 * ((YEARS - 1900) / 200) ** 2
ROLES = [
    "greenhouse_gas",
    "aerosol_chemistry_from_emissions",
    "aerosol_chemistry_from_concentration",
]


def warming(feedback, uptake, efficacy=1.0, forcing_scale=1.0):
    """FaIR's surface temperature under a made-up forcing, with a config for each run."""
    feedback, uptake, efficacy, scale = np.broadcast_arrays(
        feedback, uptake, efficacy, forcing_scale
    )
    model = FAIR(n_layers=2)
    model.define_time(1900, 2100, 5)
    model.define_scenarios(["rising"])
    model.define_configs(list(range(len(feedback))))
    properties = {"type": "unspecified", "input_mode": "forcing", **dict.fromkeys(ROLES, False)}
    model.define_species(["all"], {"all": properties})
    model.allocate()
    fill(model.forcing, np.outer(FORCING, scale)[:, None, :, None])
    fill(model.species_configs["forcing_efficacy"], 1)
    fill(model.species_configs["forcing_temperature_feedback"], 0)
    fill(model.climate_configs["ocean_heat_capacity"], [8, 100])
    fill(model.climate_configs["ocean_heat_transfer"], np.column_stack([feedback, uptake]))
    fill(model.climate_configs["deep_ocean_efficacy"], efficacy)
    initialise(model.temperature, 0)
    model.run(progress=False)
    return {"warming": model.temperature.sel(timebounds=REPORTED, layer=0).values[:, 0].T}


def test_warming_to_2020_narrows_the_forecast_for_2100(prove):
    space = ParameterSpace({"feedback": (0.6, 2.4), "uptake": (0.4, 1.0)})
    climate = FunctionSimulator(warming, space, vectorised=True, coords={"time": REPORTED})
    study = prove(
        climate,
        best={"feedback": 1.2, "uptake": 0.7},
        actual={"efficacy": 1.25, "forcing_scale": 1.02},
        perturbations=[
            FixedParameter("efficacy", stats.norm(1.2, 0.1)),
            FixedParameter("forcing_scale", stats.norm(1, 0.03)),
        ],
        until=2020,
        sd=0.02,
        rough=0.08,
    )
    assert study.region.volume < 0.35
    unmatched = study.runs.outputs["warming"].sel(time=2100)[:20].std()
    assert study.forecast.sd["warming"].sel(time=2100) < 0.6 * unmatched
    # A deep ocean that takes heat more effectively leaves the surface cooler.
    bias = study.discrepancy.moments({"feedback": [1.2], "uptake": [0.7]}).mean["warming"]
    assert bias.sel(time=2100).item() == pytest.approx(-0.17, abs=0.1)
