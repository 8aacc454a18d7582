import datetime
import json
import shutil
from types import MappingProxyType

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    Analysis,
    Derived,
    Discrepancy,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    GPyEmulator,
    HistoryMatch,
    Observations,
    Parameter,
    ParameterSpace,
    Pipeline,
    Simulator,
    StoreError,
    Study,
    Total,
    latin_hypercube,
)
from discframe.running import inspect
from discframe.running.codec import Unavailable, decode
from discframe_adapters import FunctionSimulator

WORKFLOW = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(relative_sd=0.15)),
        DiscrepancyAssessment([FixedParameter("initial", stats.norm(103, 4))], draws=30),
        HistoryMatch(),
        Forecast(),
    ]
)
RATES = {"rate": np.linspace(0.15, 0.6, 40)}


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*.nc")}


@pytest.fixture
def finished(decay, tmp_path):
    return WORKFLOW.run(Study(decay.simulator(), decay.observed, folder=tmp_path / "study"))


def test_storing_changes_nothing_and_running_again_repeats_and_rewrites_nothing(decay, finished):
    made, written = decay.runs, stamps(finished.folder)
    again = WORKFLOW.run(Study(decay.simulator(), decay.observed, folder=finished.folder))
    assert (decay.runs, stamps(finished.folder)) == (made, written)
    assert (
        made
        == len(finished.runs) + len(finished.experiments["all sources"])
        <= WORKFLOW.planned_runs(Study(decay.simulator(), decay.observed))
    )
    for other in (again, WORKFLOW.run(Study(decay.simulator(), decay.observed))):
        xr.testing.assert_identical(other.forecast.to_dataset(), finished.forecast.to_dataset())


def test_a_moved_folder_opens_to_the_same_study_without_its_simulator(finished, tmp_path):
    opened = Study.open(shutil.move(finished.folder, tmp_path / "elsewhere"))
    assert opened.findings == finished.findings
    assert opened.region.volume == finished.region.volume
    for result in (
        lambda study: study.runs.to_dataset(),
        lambda study: study.forecast.covariance(),
        lambda study: study.region.implausibility(RATES),
        lambda study: study.region.sample(20),
        lambda study: study.discrepancy.moments(RATES).to_dataset(),
    ):
        xr.testing.assert_identical(result(opened), result(finished))
    again = Forecast({"mass": {"time": 6}}).run(opened).forecast
    assert again.means.item() == pytest.approx(finished.forecast.means[0, -1], rel=1e-6)


def test_xarray_alone_reads_the_runs_draws_and_results(finished):
    files = [xr.load_dataset(file) for file in sorted(finished.folder.glob("runs/*/*.nc"))]
    (perturbed,) = (each for each in files if "initial" in each)
    exact = perturbed["initial"] * np.exp(-perturbed["rate"] * perturbed["time"])
    xr.testing.assert_allclose(perturbed["mass"], exact)
    assert all(each.attrs["format_version"] == 1 and "seed" in each for each in files)
    xr.testing.assert_equal(
        xr.load_dataset(finished.folder / "forecast.nc"), finished.forecast.to_dataset()
    )
    assert xr.load_dataset(finished.folder / "region.nc").attrs["volume"] == finished.region.volume


def test_awkward_names_dates_integers_and_settings_survive(tmp_path):
    days = [datetime.date(2024, 2, 28), datetime.date(2024, 3, 1)]
    space = ParameterSpace(
        {"k/2 ": Parameter(1, 300, integer=True, prior=stats.poisson(200)), "seed": (0, 1)}
    )

    def model(**given):
        level = xr.DataArray(
            np.full((2, 2), given["k/2 "]),
            {"day/s": days, "site": ["é", "=x"]},
            attrs={"units": "days", "scale_factor": 3},
        )
        return {"débit m³/s": level, "failure": given["seed"] + given["on"] + len(given["mode"])}

    simulator, points = (
        FunctionSimulator(model, space, settings={"on": False, "mode": "a"}),
        {"k/2 ": [220, 7], "seed": [0.1, 0.2]},
    )
    settings = {"on": [True, False], "mode": ["long", "é"]}
    first = Study(simulator, folder=tmp_path).simulate(points)
    perturbed = first.run(points, settings)
    first.save()
    for runs in (inspect(tmp_path).runs, Study.open(tmp_path).runs):
        xr.testing.assert_identical(runs.outputs, first.runs.outputs)
        xr.testing.assert_identical(runs.inputs, first.runs.inputs)
    assert Study.open(tmp_path).space["k/2 "].prior.mean() == 200
    written = stamps(tmp_path)
    np.testing.assert_array_equal(
        Study(simulator, folder=tmp_path).run(points, settings).output_array, perturbed.output_array
    )
    assert stamps(tmp_path) == written


@pytest.mark.parametrize("model", ["exact", "sparse", "heteroscedastic", "coregionalised"])
def test_gpy_emulators_open_to_the_same_predictions(decay, tmp_path, model):
    match = HistoryMatch(
        ExternalDiscrepancy(2),
        emulator=GPyEmulator(model=model, steps=10, inducing=8, calibrate=False),
        waves=1,
    )
    study = match.run(Study(decay.simulator(), decay.observed, folder=tmp_path))
    before, after = (
        each.region.waves[0].predictor.predict(RATES).to_dataset()
        for each in (study, Study.open(tmp_path))
    )
    xr.testing.assert_allclose(before, after, rtol=1e-4, atol=1e-3)


class Growing(Discrepancy):
    def __init__(self, slope):
        self.slope = slope

    def reality(self, inputs, prediction):
        return prediction.plus(sd=self.slope * inputs["rate"][:, None])


def test_a_users_subclass_is_stored_and_code_is_not(decay, tmp_path):
    derived = [Total("mass"), Derived("first", lambda run: run["mass"][0])]
    study = HistoryMatch(Growing(10), runs=30).run(
        Study(decay.simulator(fast=True), decay.observed, derived=derived, folder=tmp_path)
    )
    opened = Study.open(tmp_path)
    assert opened.discrepancy.external.slope == 10
    xr.testing.assert_identical(opened.runs.outputs, study.runs.outputs)
    with pytest.raises(StoreError, match=r"needs the simulator.*Study\.open"):
        opened.region.contains(RATES)
    with pytest.raises(StoreError, match="another simulator"):
        Study.open(tmp_path, FunctionSimulator(lambda rate: rate, decay.space))


@pytest.mark.parametrize("name", ["subprocess:Popen", "os:system", "discframe.running.folder:Path"])
def test_reading_makes_no_class_but_discframes(name):
    assert isinstance(decode({"number": 0, "class": name, "state": None}, b""), Unavailable)


def test_changed_observations_reuse_every_run_that_applies(decay, finished):
    made = decay.runs
    nearby = Observations(decay.observed.values + 0.5, 1.0)
    study = WORKFLOW.run(Study(decay.simulator(), nearby, folder=finished.folder))
    assert decay.runs - made < 0.15 * made
    made = decay.runs
    again = WORKFLOW.run(Study(decay.simulator(), nearby, folder=finished.folder))
    assert decay.runs == made
    xr.testing.assert_identical(again.forecast.mean, study.forecast.mean)


def test_a_changed_simulator_reuses_nothing_and_loses_nothing(decay, tmp_path, caplog):
    def run(offset):
        simulator = FunctionSimulator(
            decay, decay.space, vectorised=True, settings={"offset": offset}
        )
        return Study(simulator, folder=tmp_path).simulate(RATES).runs.output_array

    np.testing.assert_allclose(run(1.0) - run(2.0), -1)
    assert "simulator has changed" in caplog.text
    assert list(inspect(tmp_path).stale.values()) == [40]
    run(1.0)
    assert decay.runs == 80


def test_failed_runs_are_listed_kept_and_retried(tmp_path):
    def model(a):
        if a > 0.5 and not (tmp_path / "mended").exists():
            raise RuntimeError("licence server down")
        return a

    simulator, points = FunctionSimulator(model, ParameterSpace({"a": (0, 1)})), {"a": [0.2, 0.7]}
    study = Study(simulator, folder=tmp_path / "study").simulate(points)
    assert inspect(study.folder).failures.to_dict("records") == [
        {"a": 0.7, "perturbed": "", "failure": "RuntimeError: licence server down"}
    ]
    (tmp_path / "mended").touch()
    assert Study(simulator, folder=study.folder).simulate(points).runs.failed.tolist() == [
        False,
        True,
    ]
    assert (
        not Study(simulator, folder=study.folder, retry_failed=True)
        .simulate(points)
        .runs.failed.any()
    )
    assert not Study(simulator, folder=study.folder).simulate(points).runs.failed.any()
    assert inspect(study.folder).failures.empty


def test_many_small_batches_make_few_files(decay, tmp_path):
    study = Study(decay.simulator(), folder=tmp_path)
    for rate in RATES["rate"]:
        study = study.simulate({"rate": rate})
    assert len(stamps(tmp_path)) == 10
    assert sorted(inspect(tmp_path).runs.inputs["rate"].values) == RATES["rate"].tolist()


def test_a_second_writer_is_refused_but_a_reader_is_not(decay, tmp_path):
    first = Study(decay.simulator(), folder=tmp_path).simulate(RATES)
    with first.runner.session():
        with pytest.raises(StoreError, match="Another process is writing"):
            Study(decay.simulator(), folder=tmp_path).simulate(RATES)
        assert inspect(tmp_path).active
    assert not inspect(tmp_path).active


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + b"x" + data[-8:],
        lambda data: b"",
    ],
)
def test_a_damaged_file_is_named_and_set_aside(decay, tmp_path, caplog, damage):
    def run():
        return HistoryMatch().run(Study(decay.simulator(), decay.observed, folder=tmp_path))

    volume, made = run().region.volume, decay.runs
    victims = [min(tmp_path.glob("runs/*/*.nc")), tmp_path / "study.nc"]
    for file in victims:
        file.write_bytes(damage(file.read_bytes()))
    assert inspect(tmp_path).damaged == tuple(victims)
    with pytest.raises(StoreError, match=r"study\.nc is damaged"):
        Study.open(tmp_path)
    assert (run().region.volume, decay.runs) == (volume, made + 1)
    assert all(str(file) in caplog.text for file in victims)
    assert len(list(tmp_path.glob("damaged/*"))) == 2


def test_a_newer_format_is_refused_untouched(decay, finished):
    (finished.folder / "discframe.json").write_text(json.dumps({"format_version": 2}))
    written = stamps(finished.folder)
    for use in (
        Study.open,
        inspect,
        lambda folder: Study(decay.simulator(), folder=folder).simulate(RATES),
    ):
        with pytest.raises(StoreError, match="format 2"):
            use(finished.folder)
    assert stamps(finished.folder) == written


def test_a_stochastic_study_resumes_with_its_seeds(tmp_path):
    space = ParameterSpace({"a": (0, 1)})
    simulator = FunctionSimulator(
        lambda a, rng: a + rng.normal(size=len(a)), space, vectorised=True
    )
    points = space.array(latin_hypercube(space, 4)).repeat(3, axis=0)
    first, again, other = (
        Study(simulator, folder=tmp_path, seed=seed).simulate(points).runs for seed in (1, 1, 2)
    )
    xr.testing.assert_identical(first.to_dataset(), again.to_dataset())
    assert (
        len({*first.output_array.flat, *other.output_array.flat})
        == len(inspect(tmp_path).runs)
        == 24
    )


class Stateful:
    def __call__(self, rate):
        self.last = rate
        return 2 * self.last


def test_a_simulators_own_side_effects_do_not_make_it_another(decay, tmp_path):
    for _ in range(2):
        simulator = FunctionSimulator(Stateful(), decay.space)
        for rate in (0.2, 0.3):
            Study(simulator, folder=tmp_path).simulate({"rate": rate})
    assert (len(inspect(tmp_path).runs), inspect(tmp_path).stale, len(stamps(tmp_path))) == (
        2,
        {},
        2,
    )


def test_reuse_takes_an_earlier_simulators_runs_and_says_so(decay, tmp_path, caplog):
    Study(FunctionSimulator(lambda rate: 2 * rate, decay.space), folder=tmp_path).simulate(RATES)
    tidied, written = FunctionSimulator(lambda rate: rate + rate, decay.space), stamps(tmp_path)
    Study(tidied, folder=tmp_path, reuse=inspect(tmp_path).fingerprint).simulate(RATES)
    assert stamps(tmp_path) == written
    assert "reused as asked" in caplog.text


def test_an_old_simulators_results_are_not_taken_for_the_new_ones(decay, finished):
    assert inspect(finished.folder).finished
    Study(FunctionSimulator(lambda rate: rate, decay.space), folder=finished.folder).simulate(RATES)
    assert not inspect(finished.folder).finished
    assert Study.open(finished.folder).forecast is None


def test_an_interrupted_pipeline_keeps_its_finished_steps(decay, tmp_path):
    class Interrupted(Analysis):
        def apply(self, study):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Pipeline([HistoryMatch(), Interrupted()]).run(
            Study(decay.simulator(), decay.observed, folder=tmp_path)
        )
    assert not inspect(tmp_path).finished
    assert Study.open(tmp_path).region.volume < 0.2


def test_an_altered_forecast_file_is_rebuilt(decay, finished):
    file, value = finished.folder / "forecast.nc", finished.forecast.means[0, 0]
    file.write_bytes(file.read_bytes().replace(value.tobytes(), (2 * value).tobytes()))
    WORKFLOW.run(Study(decay.simulator(), decay.observed, folder=finished.folder))
    assert xr.load_dataset(file)["mass"][0, 0] == value
    assert [path.name for path in inspect(finished.folder).damaged] == ["forecast.nc.damaged"]


def test_an_input_can_become_an_integer(tmp_path):
    for parameter in ((0, 30), Parameter(0, 30, integer=True)):
        simulator = FunctionSimulator(lambda n: np.sqrt(n), ParameterSpace({"n": parameter}))
        study = HistoryMatch().run(
            Study(simulator, Observations({"output": 3}, 0.2), folder=tmp_path)
        )
    assert study.region.contains({"n": [9, 20]}).tolist() == [True, False]


KERNELS = "RBF Matern32 RatQuad Linear Poly Bias MLP StdPeriodic Cosine Brownian PeriodicMatern32"


@pytest.mark.parametrize("name", KERNELS.split())
def test_a_gpy_kernel_is_stored_whether_or_not_gpy_can_describe_it(decay, tmp_path, name):
    from discframe.emulators.gpy_process import GPy

    kernel = getattr(GPy.kern, name)(1) * GPy.kern.RBF(1, lengthscale=0.4) + GPy.kern.Matern52(1)
    match = HistoryMatch(
        ExternalDiscrepancy(2), emulator=GPyEmulator(kernel, steps=3, calibrate=False), waves=1
    )
    study = match.run(Study(decay.simulator(), decay.observed, folder=tmp_path))
    before, after = (
        each.region.waves[0].predictor.predict(RATES).to_dataset()
        for each in (study, Study.open(tmp_path))
    )
    xr.testing.assert_allclose(before, after, rtol=1e-4, atol=1e-3)


def test_a_kernel_that_cannot_be_stored_is_named_and_the_rest_still_opens(decay, tmp_path, caplog):
    from discframe.emulators.gpy_process import GPy

    class Mine(GPy.kern.RBF):
        pass

    match = HistoryMatch(
        ExternalDiscrepancy(2),
        emulator=GPyEmulator(Mine(1, name="mine"), steps=0, calibrate=False),
        waves=1,
    )
    study = match.run(Study(decay.simulator(), decay.observed, folder=tmp_path))
    assert "kernel 'mine' cannot be stored" in caplog.text
    opened = Study.open(tmp_path)
    assert opened.region.volume == study.region.volume
    with pytest.raises(StoreError, match="Mine"):
        opened.region.contains(RATES)


def test_a_folder_changes_no_draw_of_a_vectorised_stochastic_simulator(tmp_path):
    calls = []

    class Noisy(Simulator):
        space, vectorised, stochastic = ParameterSpace({"level": (0, 9)}), True, True
        settings = MappingProxyType({"shift": 0.0})

        def identity(self):
            return "noisy"

        def simulate(self, inputs, settings, seed):
            calls.append(level := inputs["level"])
            return {"y": np.random.default_rng(seed).normal(level) + settings["shift"]}

    def ending(folder):
        study = Study(Noisy(), folder=folder).simulate({"level": [1, 1, 2, 2]})
        longer = {"level": [1, 1, 1, 2, 2, 2]}
        plain, shifted = study.run(longer), study.run(longer, {"shift": np.ones(6)})
        np.testing.assert_allclose(shifted.output_array - plain.output_array, 1)
        return plain

    unkept, kept = ending(None), ending(tmp_path)
    calls.clear()
    for runs in kept, ending(tmp_path):
        np.testing.assert_array_equal(runs.output_array, unkept.output_array)
        np.testing.assert_array_equal(runs.seeds, unkept.seeds)
    assert not calls
    opened = Study.open(tmp_path, Noisy())
    assert len(opened.simulate({"level": [1, 1, 2, 2]}).runs) == len(opened.runs) == 10


def test_a_block_that_is_partly_stored_is_made_whole_again(tmp_path):
    def patchy(level, rng):
        return {"y": np.where(level < 1, np.nan, rng.normal(level))}

    simulator = FunctionSimulator(patchy, ParameterSpace({"level": (0, 9)}), vectorised=True)
    points = {"level": np.linspace(0, 9, 20)}
    first = Study(simulator, folder=tmp_path).run(points)
    again = Study(simulator, folder=tmp_path, retry_failed=True).run(points)
    assert first.failed.sum() == 3
    np.testing.assert_array_equal(again.output_array, first.output_array)
