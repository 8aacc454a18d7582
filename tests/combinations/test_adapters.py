import socket
import subprocess
import sys

import numpy as np
import pytest

from discframe import InputError, Study
from discframe_adapters import ODESimulator, SubprocessSimulator, UMBridgeSimulator
from tests.combinations.chain import EVERY, PARTICLE, USUAL, Chain, analyses
from tests.combinations.problem import (
    OBSERVED,
    SCATTER,
    SPACE,
    TIME,
    Tank,
    random_level,
    simulator,
)

AWK = """BEGIN {
    srand(seed % 2147483647)
    start += scatter * sqrt(-2 * log(1 - rand())) * cos(6.283185307 * rand())
    print "time,level"
    for (t = 1; t <= 3; t++) printf "%d,%.12g\\n", t, start + t * exp(rate) + (t > 2) * pump * pump
}"""
SERVER = """
import math, random, socket, sys
from functools import partial
import umbridge
from aiohttp import web

class Tank(umbridge.Model):
    def get_input_sizes(self, config): return [2]
    def get_output_sizes(self, config): return [3]
    def supports_evaluate(self): return True
    def __call__(self, parameters, config):
        (rate, pump), = parameters
        start = random.Random(config.get("seed")).gauss(config["start"], config["scatter"])
        return [[start + t * math.exp(rate) + (t > 2) * pump**2 for t in (1, 2, 3)]]

# serve_models takes no host, and would listen on every interface.
run = partial(web.run_app, sock=socket.socket(fileno=int(sys.argv[1])), print=None)
web.run_app = lambda app, port: run(app)
umbridge.serve_models([Tank("tank")])
"""
COMMON = {"settings": {"start": 0.0}, "coords": {"time": TIME}}


def rates(time, state, rate, pump, start=0.0):
    """The start flows in before time 1, and the pump works after time 2."""
    return [np.exp(rate) + 2 * start * (1 - time).clip(0) + 2 * pump**2 * (time - 2).clip(0)]


def program(stochastic):
    given = ["rate", "pump", "start", *["seed"] * stochastic]
    values = [f"scatter={SCATTER * stochastic}", *(f"{name}={{{{ {name} }}}}" for name in given)]
    command = ["awk", *(word for value in values for word in ("-v", value)), AWK]
    outputs = {"file": "stdout", "format": "csv"}
    return SubprocessSimulator(command, SPACE, outputs=outputs, stochastic=stochastic, **COMMON)


def served(url, stochastic):
    config = {"scatter": SCATTER * stochastic}
    return UMBridgeSimulator(
        url, "tank", SPACE, config=config, outputs="level", stochastic=stochastic, **COMMON
    )


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number, port = listener.fileno(), listener.getsockname()[1]
        server = subprocess.Popen([sys.executable, "-c", SERVER, str(number)], pass_fds=[number])
    with server:
        yield f"http://127.0.0.1:{port}"
        server.kill()


@pytest.fixture(scope="module")
def adapters(url):
    """Each kind, without randomness and with it."""
    return {
        "function": (simulator(fast=True), simulator(random_level)),
        "ODE": (ODESimulator(rates, SPACE, {"level": 0}, TIME, start=0, rtol=1e-5), None),
        "subprocess": (program(False), program(True)),
        "UM-Bridge": (served(url, False), served(url, True)),
    }


KINDS = ["function", "ODE", "subprocess", "UM-Bridge"]


@pytest.fixture(scope="module", params=KINDS)
def chain(request, adapters, tmp_path_factory):
    study = Study(adapters[request.param][0], OBSERVED, folder=tmp_path_factory.mktemp("study"))
    return Chain(study, [*USUAL, "ABC"], analyses())


@pytest.mark.parametrize("name", [*USUAL, "ABC"])
def test_each_adapter_gives_the_known_answer_and_is_saved(chain, name):
    chain.check(name)


@pytest.mark.parametrize("kind", ["function", "subprocess", "UM-Bridge"])
def test_each_random_one_does_by_gp_abc(adapters, kind, tmp_path):
    study = Study(adapters[kind][1], OBSERVED, folder=tmp_path)
    Chain(study, ["HistoryMatch", "GPABC"], analyses()).check("GPABC")


@pytest.fixture(scope="module")
def state_space(tmp_path_factory):
    return Chain(Study(Tank(), OBSERVED, folder=tmp_path_factory.mktemp("tank")), EVERY, analyses())


@pytest.mark.parametrize("name", EVERY)
def test_a_state_space_model_takes_every_analysis(state_space, name):
    state_space.check(name)


@pytest.mark.parametrize("name", [*PARTICLE, "GPABC"])
@pytest.mark.parametrize("kind", KINDS)
def test_what_needs_a_state_or_randomness_is_refused_before_any_run(
    adapters, kind, name, monkeypatch
):
    model = adapters[kind][0]
    monkeypatch.setattr(type(model), "run", lambda *_, **__: pytest.fail("A run was made."))
    needed = "GP-ABC needs a stochastic" if name == "GPABC" else "needs .* StateSpaceModel"
    with pytest.raises(InputError, match=needed):
        analyses()[name].run(Study(model, OBSERVED))
