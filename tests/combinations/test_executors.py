from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import cloudpickle
import pytest
import xarray as xr
from attrs import frozen

from discframe import Analysis, Pipeline, Study
from discframe.running.executors import LocalWorkers, OnExecutor
from discframe.statespace import passes
from tests.combinations import problem
from tests.combinations.chain import EVERY, analyses, check_answer, numbers

cloudpickle.register_pickle_by_value(problem)  # workers cannot import the tests


@frozen
class Watched(Analysis):
    """A step that tells what it found, without ending the pipeline and so its workers."""

    step: Analysis
    tell: object

    def apply(self, study):
        study = self.step.run(study)
        self.tell(type(self.step).__name__, study)
        return study


def pipeline(**where):
    """After each analysis: the study, and how many batches it sent away."""
    found, sent = {}, []

    def tell(name, study):
        found[name] = study, len(sent)
        sent.clear()

    def counted(outcomes):
        return lambda *given: sent.append(1) or outcomes(*given)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "_WORTH_SENDING", -1)
        patch.setattr(passes, "_WORTH_STARTING", -1)
        for runner in (LocalWorkers, OnExecutor):
            patch.setattr(runner, "outcomes", counted(runner.outcomes))
        steps = [Watched(step, tell) for step in analyses().values()]
        Pipeline(steps).run(Study(problem.CostlyTank(), problem.OBSERVED, **where))
    return found


@contextmanager
def dask():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=1, processes=False, worker_dashboard_address="127.0.0.1:0", **loopback
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


EXECUTORS = {"workers": nullcontext, "futures": lambda: ThreadPoolExecutor(2), "Dask": dask}


@pytest.fixture(scope="module")
def in_process(tmp_path_factory):
    return pipeline(folder=tmp_path_factory.mktemp("here"))


@pytest.fixture(scope="module", params=EXECUTORS)
def elsewhere(request, tmp_path_factory):
    with EXECUTORS[request.param]() as executor:
        where = {"executor": executor} if executor else {"workers": 2}
        return pipeline(folder=tmp_path_factory.mktemp(request.param), **where)


@pytest.mark.parametrize("name", EVERY)
def test_this_process_gives_the_known_answer(in_process, name):
    check_answer(name, in_process[name][0])


@pytest.mark.parametrize("name", EVERY)
def test_each_executor_gives_exactly_the_same(in_process, elsewhere, name):
    study, sent = elsewhere[name]
    xr.testing.assert_identical(numbers(name, study), numbers(name, in_process[name][0]))
    # The others work from the emulators of runs that were made before them.
    assert sent or name in (
        "Forecast",
        "Calibration",
        "ControlChoice",
        "DiscrepancyScaling",
        "Reduction",
    )


def test_and_its_study_is_saved(in_process, elsewhere):
    opened, expected = Study.open(elsewhere["GPABC"][0].folder), in_process["GPABC"][0]
    xr.testing.assert_identical(opened.runs.to_dataset(), expected.runs.to_dataset())
    for name in ("HistoryMatch", "Forecast", "ControlChoice", "Reduction", "GPABC"):
        xr.testing.assert_identical(numbers(name, opened), numbers(name, expected))
