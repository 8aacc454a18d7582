import numpy as np
import pytest
import xarray as xr
from scipy import stats

from benchmarks.linear import Autoregression, observed
from discframe import (
    PMMH,
    SMC2,
    CollapseError,
    Forecast,
    InputError,
    Normal,
    Parameter,
    ParameterSpace,
    ParticleSmoother,
    StateSpaceModel,
    Study,
    bayes_factors,
)
from discframe.statespace import passes
from discframe.statespace.cloud import Filters

SMALL = SMC2(points=40, particles=8, most_particles=32, repeats=2)


def assert_posterior(posterior, known, tolerance):
    table = posterior.summary.iloc[:2]
    assert (np.abs(table["mean"] - known.mean) < tolerance * known.sd).all()
    np.testing.assert_allclose(table["sd"], known.sd, rtol=tolerance)


def test_smc2_agrees_with_quadrature(known, tmp_path):
    study = SMC2().run(known.study())
    evidence = study.results["evidence"]
    assert abs(evidence.log_evidence - known.log_evidence) < 3 * evidence.error < 0.4
    assert_posterior(study.posterior, known, 0.15)
    paths = ParticleSmoother(filters=20).run(study).results["paths"]
    for number, result in enumerate([evidence, paths]):
        result.to_dataset().to_netcdf(file := tmp_path / f"{number}.nc")
        xr.testing.assert_equal(xr.load_dataset(file), result.to_dataset())
    assert paths.inputs["memory"].std() > known.sd[0] / 2
    with pytest.raises(InputError, match="ParticleSmoother"):
        Forecast("y", weighting="posterior").reality(study)


def test_growing_from_two_particles_biases_nothing(known):
    study = SMC2(points=300, particles=2, most_particles=128, repeats=12).run(known.study())
    evidence = study.results["evidence"]
    assert evidence.table.groupby("repeat")["particles"].max().min() >= 16
    assert abs(evidence.log_evidence - known.log_evidence) < 3 * evidence.error < 0.4
    assert_posterior(study.posterior, known, 0.1)


def test_pmmh_agrees_with_quadrature(known):
    posterior = PMMH(draws=500).run(known.study()).posterior
    assert posterior.converged
    assert posterior.to_datatree()["posterior"].sizes["chain"] == 4
    assert_posterior(posterior, known, 0.15)


def test_chains_that_are_too_short_say_so(known, caplog):
    PMMH(most_steps=10, most_particles=64).run(known.study())
    assert "too few to trust" in caplog.text


class Level(StateSpaceModel):
    """Outputs about a constant, so that the filter is exact and the evidence has a closed form."""

    def __init__(self, count, inputs=1, sd=10.0):
        prior = Parameter(-8 * sd, 8 * sd, prior=stats.norm(0, sd))
        self.times, self.space = (
            range(count),
            ParameterSpace({f"m{i}": prior for i in range(inputs)}),
        )

    def initial(self, inputs, noise):
        return {"x": 0}

    def transition(self, state, start, end, inputs, noise):
        return state

    def observe(self, state, time, inputs):
        return {"y": Normal(inputs[f"m{int(time) % len(self.space)}"], 0.01)}


@pytest.mark.parametrize("inputs", [1, 6])
def test_an_observation_far_sharper_than_the_prior_is_taken_in_by_degrees(inputs):
    values = 3 + np.random.default_rng(0).normal(0, 0.01, 2 * inputs)
    study = Study(Level(2 * inputs, inputs), observed(values, range(2 * inputs)))
    study = SMC2(particles=2).run(study)
    evidence, covariance = study.results["evidence"], 100 + 1e-4 * np.eye(2)
    exact = stats.multivariate_normal(cov=covariance).logpdf(values.reshape(2, -1).T).sum()
    assert (evidence.table["power"] < 1).any()
    assert abs(evidence.log_evidence - exact) < 3 * evidence.error < 1.5
    np.testing.assert_allclose(study.posterior.summary["sd"], 0.01 / np.sqrt(2), rtol=0.2)


class Bounded(Level):
    def observe(self, state, time, inputs):
        return {"y": stats.uniform(0, inputs["m0"])}  # NaN where the width is negative


def test_a_vanished_filter_is_a_likelihood_of_zero():
    study = Study(Bounded(2), observed([12.0, 3.0], [0, 1]))
    exact = np.log(stats.norm(0, 10).expect(lambda width: width**-2, lb=12))
    found = SMC2(particles=2).run(study)
    assert found.results["evidence"].log_evidence == pytest.approx(exact, abs=0.3)
    assert found.posterior.sample(500)["m0"].min() > 12
    assert PMMH(draws=400, particles=2).run(study).posterior.input_array.min() > 12
    with pytest.raises(CollapseError, match=r"y\[time=1\] = -3"):
        SMC2().run(Study(Bounded(2), observed([12.0, -3.0], [0, 1])))


def test_bayes_factors_are_ratios_of_evidence():
    seen = observed([1.0], [0])
    studies = {sd: SMC2(particles=2).run(Study(Level(1, sd=sd), seen)) for sd in (10, 1)}
    table = bayes_factors(studies, reference=10)
    exact = np.log10(stats.norm(0, 1).pdf(1) / stats.norm(0, 10).pdf(1))
    assert table.index.tolist() == [1, 10]
    assert abs(table["log10_factor"][1] - exact) < 3 * table["log10_error"][1] < 0.35
    assert table["probability"][1] == pytest.approx(1 / (1 + 10 ** -table["log10_factor"][1]))
    other = SMALL.run(Study(Level(1), observed([2.0], [0])))
    with pytest.raises(InputError, match="different observations"):
        bayes_factors({**studies, "other": other})
    with pytest.raises(InputError, match="run SMC2"):
        bayes_factors({"bare": Study(Level(1), seen)})


@pytest.mark.parametrize("analysis", [SMALL, PMMH(most_steps=10, particles=8, most_particles=16)])
def test_an_interrupted_run_resumes_to_the_same_answer(analysis, known, tmp_path, monkeypatch):
    run, calls, interruptions = Filters._run, [], []

    def counted(*arguments):
        calls.append(1)
        if len(calls) in interruptions:
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr(Filters, "_run", counted)
    whole = analysis.run(known.study())
    needed, interruptions = len(calls), [len(calls) // 5, len(calls) // 2, len(calls) - 3]
    calls.clear()
    for _ in interruptions:
        with pytest.raises(KeyboardInterrupt):
            analysis.run(known.study(folder=tmp_path))
    analysis.run(known.study(folder=tmp_path))
    assert len(calls) <= needed + 3 * len(interruptions)
    calls.clear()
    analysis.run(known.study(folder=tmp_path))
    assert not calls
    opened = Study.open(tmp_path)
    np.testing.assert_array_equal(opened.posterior.draws, whole.posterior.draws)
    assert repr(opened.results.get("evidence")) == repr(whole.results.get("evidence"))


def test_a_checkpoint_is_not_taken_for_other_observations_or_priors(known, tmp_path):
    SMALL.run(known.study(folder=tmp_path))
    narrow = Autoregression(known.model.times, {**known.model.space.parameters, "memory": (0, 0.5)})
    shifted = observed(known.values + 1, known.model.times)
    for parts in (known.model, shifted), (narrow, known.observations):
        kept, fresh = (SMALL.run(Study(*parts, folder=folder)) for folder in (tmp_path, None))
        np.testing.assert_array_equal(kept.posterior.draws, fresh.posterior.draws)


def test_workers_give_the_same_answer(known, monkeypatch):
    model = Autoregression(known.model.times, known.model.space.parameters)
    model.block = 200
    monkeypatch.setattr(passes, "_WORTH_SENDING", 0)
    monkeypatch.setattr(passes, "_WORTH_STARTING", 0)
    one, two = (SMALL.run(Study(model, known.observations, workers=count)) for count in (1, 2))
    np.testing.assert_array_equal(one.posterior.draws, two.posterior.draws)


def test_sizes_past_the_limit_are_refused_at_once(known):
    with pytest.raises(InputError, match="Lower most_particles"):
        SMC2(points=10**6).run(known.study())
    with pytest.raises(InputError, match="Use fewer particles"):
        ParticleSmoother(particles=10**7, filters=10**6).run(
            Study(Autoregression(range(1000), known.model.space.parameters), known.observations)
        )
