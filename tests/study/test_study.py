import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from attrs.exceptions import FrozenInstanceError
from scipy import stats

import discframe
from discframe import (
    Analysis,
    DiscrepancyAssessment,
    EmptyRegionError,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Pipeline,
    Runs,
    Simulator,
    SimulatorError,
    Study,
)
from discframe_adapters import FunctionSimulator


def test_an_analysis_returns_a_new_study(decay):
    start = Study(decay.simulator(), decay.observed)
    matched = HistoryMatch().run(start)
    assert (len(start.runs), start.region.volume) == (0, 1)
    assert matched.region.volume < 0.2
    with pytest.raises(FrozenInstanceError):
        matched.seed = 3


def test_subclasses_work_in_a_pipeline():
    class Line(Simulator):
        space = ParameterSpace({"slope": (0, 2)})
        fast = True

        def simulate(self, inputs, settings, seed):
            return {"near": inputs["slope"], "far": 10 * inputs["slope"]}

    class Count(Analysis):
        def apply(self, study):
            return study.noting("Counted.", count=len(study.runs))

    steps = Pipeline([Pipeline([HistoryMatch(runs=50), Count()]), Forecast()])
    study = steps.run(Study(Line(), Observations({"near": 1.0}, 0.1)))
    assert study.results["count"] == 50
    assert float(study.forecast.mean["far"]) == pytest.approx(10, abs=0.4)


@pytest.mark.parametrize(
    ("step", "cause", "runs"),
    [
        (
            DiscrepancyAssessment([FixedParameter("inital", stats.norm())]),
            "Did you mean 'initial'",
            0,
        ),
        (DiscrepancyAssessment([FixedParameter("rate", stats.norm())]), "is an input", 0),
        (DiscrepancyAssessment([FixedParameter("initial", stats.norm(1, -1))]), "negative sd", 0),
        (
            DiscrepancyAssessment([FixedParameter("initial", stats.norm())] * 2),
            "Two of its parts",
            0,
        ),
        (DiscrepancyAssessment(), "needs perturbations", 0),
        (Forecast("weight"), "no output 'weight'", 1),
        (HistoryMatch(ExternalDiscrepancy({"Mass": 1})), "Did you mean 'mass'", 1),
    ],
)
def test_a_mistake_in_a_later_step_is_found_before_the_first_makes_its_runs(
    decay, step, cause, runs
):
    with pytest.raises(InputError, match=cause):
        Pipeline([HistoryMatch(), step]).run(Study(decay.simulator(), decay.observed))
    assert decay.runs == runs


def test_an_unmatched_observation_costs_one_run(decay):
    observed = Observations({"mass": xr.DataArray([1.0], {"time": [7]})}, 1)
    with pytest.raises(InputError, match=r"mass\[time=7\]"):
        HistoryMatch().run(Study(decay.simulator(), observed))
    assert decay.runs == 1


def test_a_simulator_that_always_fails_says_why():
    simulator = FunctionSimulator(lambda a: {}["oops"], ParameterSpace({"a": (0, 1)}))
    with pytest.raises(SimulatorError, match=r"All 8 runs failed.*KeyError: 'oops'"):
        HistoryMatch().run(Study(simulator, Observations({"y": 1}, 1)))


def test_an_error_carries_the_study_so_far(decay):
    impossible = Observations({"mass": xr.DataArray([500.0], {"time": [1]})}, 1)
    with pytest.raises(EmptyRegionError, match=r"out of reach is mass\[time=1\]") as caught:
        Pipeline([HistoryMatch(), Forecast()]).run(Study(decay.simulator(), impossible))
    assert len(caught.value.study.runs) == decay.runs >= 20


def test_a_run_is_never_made_twice(decay):
    study = (
        Study(decay.simulator()).simulate({"rate": [0.2, 0.3, 0.2]}).simulate({"rate": [0.4, 0.3]})
    )
    assert study.runs.inputs["rate"].values.tolist() == [0.2, 0.3, 0.4]
    assert decay.runs == 3


def test_runs_made_elsewhere_convert_both_ways(decay):
    runs = decay.simulator().run({"rate": [0.2, 0.3]})
    again = Runs.from_data(decay.space, runs.to_dataset())
    xr.testing.assert_identical(again.to_dataset(), runs.to_dataset())
    table = pd.DataFrame({"run": ["a", "b"], "y": [1.0, np.nan], "rate": [0.2, 0.3]})
    assert Runs.from_data(decay.space, table).errors.tolist() == ["", "y is nan"]
    with pytest.raises(InputError, match="note are not numbers"):
        Runs.from_data(decay.space, table.assign(note="text"))


def test_importing_is_light_and_every_public_name_is_documented():
    code = "import sys, discframe; discframe.Forecast; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [name for name in discframe.__all__ if not getattr(discframe, name).__doc__] == []


@pytest.mark.parametrize("error", [SimulatorError("broken"), KeyboardInterrupt()])
def test_an_interruption_keeps_every_finished_run(error):
    made = []

    def model(a, b):
        if len(made) == 26:
            raise error
        made.append(a)
        return {"y": np.sin(9 * a) * np.cos(7 * b)}

    study = Study(
        FunctionSimulator(model, ParameterSpace({"a": (0, 1), "b": (0, 1)})),
        Observations({"y": 0.5}, 0.01),
    )
    with pytest.raises(type(error)) as caught:
        Pipeline([HistoryMatch()]).run(study)
    assert caught.value.study.runs.inputs["a"].values.tolist() == made


def test_replicates_made_elsewhere_are_all_kept_but_only_once(decay):
    first, second = (
        Runs.from_data(decay.space, {"rate": [0.2, 0.2, 0.2], "y": values})
        for values in ([1, 2, 2], [3, 4, 5])
    )
    study = Study(runs=first).including(second).including(first)
    assert study.runs.stochastic
    assert study.runs.outputs["y"].values.tolist() == [1, 2, 2, 3, 4, 5]
