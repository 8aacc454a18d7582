import numpy as np
import pytest
from attrs import evolve, frozen

from discframe import (
    BayesLinearEmulator,
    BoundedEmulator,
    FieldEmulator,
    GPyEmulator,
    InputError,
    KnownFormEmulator,
    KnownFunction,
    MultiFidelityEmulator,
    StochasticEmulator,
    Study,
    SymmetricEmulator,
    latin_hypercube,
)
from tests.combinations.chain import TRUE_DISCREPANCY, USUAL, Chain, analyses
from tests.combinations.problem import OBSERVED, SPACE, level, random_level, simulator


@frozen
class Inflow(KnownFunction):
    def __call__(self, inputs):
        return np.exp(inputs["rate"])


COARSE = simulator(lambda rate, pump: level(0.9 * rate, pump)).run(latin_hypercube(SPACE, 30))
EMULATORS = {
    "BayesLinear": BayesLinearEmulator(),
    "GPy": GPyEmulator(steps=8, calibrate=False),
    "Stochastic": StochasticEmulator(),
    "Symmetric": SymmetricEmulator([{"pump": "-pump"}]),
    "Bounded": BoundedEmulator(lower=0),
    "KnownForm": KnownFormEmulator(mean=Inflow()),
    "MultiFidelity": MultiFidelityEmulator(COARSE),
    "Field": FieldEmulator(),
}
# What these know is about the outputs, and not about a bias or a likelihood.
OF_OUTPUTS = ["Bounded", "KnownForm", "MultiFidelity"]
REFUSED = {"DiscrepancyAssessment": OF_OUTPUTS, "GPABC": [*OF_OUTPUTS, "Field"]}


@pytest.fixture(scope="module", params=EMULATORS)
def chain(request, tmp_path_factory):
    kind, emulator = request.param, EMULATORS[request.param]
    steps = analyses(emulator)
    if kind not in REFUSED["DiscrepancyAssessment"]:
        steps["DiscrepancyAssessment"] = evolve(
            steps["DiscrepancyAssessment"], inputs=8, emulator=emulator, form="emulate"
        )
    model = simulator(random_level if kind == "Stochastic" else level)
    study = Study(model, OBSERVED, folder=tmp_path_factory.mktemp(kind))
    return Chain(study, [*USUAL, "ABC"], steps)


@pytest.mark.parametrize("name", [*USUAL, "ABC"])
def test_each_emulator_gives_the_known_answer_and_is_saved(chain, name):
    """ABC fits none, but samples within the region that the emulator left."""
    chain.check(name)


@pytest.mark.parametrize("kind", [kind for kind in EMULATORS if kind not in REFUSED["GPABC"]])
def test_each_emulator_of_a_likelihood_does_too(kind, tmp_path):
    steps = {"GPABC": evolve(analyses()["GPABC"], emulator=EMULATORS[kind], inputs=60)}
    model = simulator(random_level, fast=True)
    study = Study(model, OBSERVED, discrepancy=TRUE_DISCREPANCY, folder=tmp_path)
    Chain(study, steps, steps).check("GPABC")


def unrunnable():
    def model(rate, pump, rng, start=0.0):
        pytest.fail("A run was made before the refusal.")

    return Study(simulator(model), OBSERVED)


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name, kinds in REFUSED.items() for kind in kinds]
)
def test_an_emulator_of_the_wrong_thing_is_refused_by_name(name, kind):
    with pytest.raises(InputError, match=f"{name} .* {kind}Emulator"):
        evolve(analyses()[name], emulator=EMULATORS[kind]).run(unrunnable())


def test_even_inside_another_emulator():
    wrapped = StochasticEmulator(EMULATORS["Bounded"])
    with pytest.raises(InputError, match="BoundedEmulator"):
        evolve(analyses()["GPABC"], emulator=wrapped).run(unrunnable())


@pytest.mark.parametrize("name", [*USUAL, "GPABC"])
def test_an_emulator_that_does_not_suit_the_inputs_is_refused_before_any_run(name):
    misspelt = SymmetricEmulator([{"pomp": "-pomp"}])
    step = analyses(misspelt)[name]
    with pytest.raises(InputError, match="pomp"):
        (evolve(step, emulator=misspelt) if name in REFUSED else step).run(unrunnable())
