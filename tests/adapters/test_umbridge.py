import pickle
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from discframe import InputError, ParameterSpace, SimulatorError
from discframe_adapters import UMBridgeSimulator

SERVER = """
import math, os, socket, sys, time
from functools import partial
import umbridge
from aiohttp import web

class Decay(umbridge.Model):
    def get_input_sizes(self, config): return [1, 1]
    def get_output_sizes(self, config): return [3, 1]
    def supports_evaluate(self): return True
    def __call__(self, parameters, config):
        (rate,), (start,) = parameters
        if start == 1: raise ValueError("diverged")
        if start == 2: return [[math.nan, -math.inf, 1.0], [1.0]]
        if start == 3: time.sleep(2)
        if start == 4: os._exit(1)
        gain = config.get("gain", [1, 1, 1])
        extra = config.get("seed", 0) + config.get("mesh", {}).get("level", 0)
        return [[start * gain[t] * math.exp(-rate * t) for t in range(3)], [extra]]

# serve_models takes no host, and would listen on every interface.
run = partial(web.run_app, sock=socket.socket(fileno=int(sys.argv[1])), print=None)
web.run_app = lambda app, port: run(app)
umbridge.serve_models([Decay("decay")], max_workers=2)
"""
SPACE = ParameterSpace({"rate": (0, 1), "start": (0, 100)})
POINT = {"rate": [1 / 3], "start": [50.0]}


@contextmanager
def serving():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number, port = listener.fileno(), listener.getsockname()[1]
        server = subprocess.Popen([sys.executable, "-c", SERVER, str(number)], pass_fds=[number])
    with server:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def url():
    with serving() as url:
        yield url


def test_inputs_settings_and_config_reach_the_model_exactly(url):
    simulator = UMBridgeSimulator(
        url,
        "decay",
        SPACE,
        settings={"gain": {"time": [0, 1, 2], "values": 1.0}},
        config={"mesh": {"level": 7}},
        outputs=["mass", "extra"],
        coords={"time": [0, 1, 2]},
    )
    outputs = pickle.loads(pickle.dumps(simulator)).run(POINT, {"gain": [[1, 2, 3]]}).outputs
    expected = 50 * np.array([1, 2, 3]) * np.exp(-np.arange(3) / 3)
    np.testing.assert_allclose(outputs["mass"].sel(time=[0, 1, 2])[0], expected, rtol=1e-15)
    assert outputs["extra"].values.tolist() == [7]


def test_a_stochastic_model_is_sent_its_seed(url):
    runs = UMBridgeSimulator(url, "decay", SPACE, stochastic=True).run(POINT)
    assert runs.outputs["output1"].item() == runs.seeds[0] != 0


def test_a_models_error_nan_or_hang_fails_only_its_run(url):
    simulator = UMBridgeSimulator(url, "decay", SPACE, timeout=0.7)
    runs = simulator.run({"rate": [0.5] * 4, "start": [1, 2, 3, 50]})
    assert runs.failed.tolist() == [True, True, True, False]
    for error, cause in zip(runs.errors, ["model failed", "is nan", "time limit"], strict=False):
        assert cause in error


def test_mistakes_are_named(url):
    with pytest.raises(InputError, match="Did you mean 'decay'"):
        UMBridgeSimulator(url, "decey", SPACE).run(POINT)
    with pytest.raises(InputError, match=r"sizes \[1, 1\], but the space has 1"):
        UMBridgeSimulator(url, "decay", ParameterSpace({"rate": (0, 1)})).run({"rate": [0.5]})
    with pytest.raises(InputError, match="3 outputs are named"):
        UMBridgeSimulator(url, "decay", SPACE, outputs=["a", "b", "c"]).run(POINT)
    with pytest.raises(SimulatorError, match=r"no UM-Bridge answer \(404\)"):
        UMBridgeSimulator(f"{url}/other", "decay", SPACE).run(POINT)
    with pytest.raises(InputError, match="url must be"):
        UMBridgeSimulator("localhost:4242", "decay", SPACE)


def test_a_server_that_dies_or_is_down_stops_the_batch():
    with serving() as url:
        simulator = UMBridgeSimulator(url, "decay", SPACE)
        with pytest.raises(SimulatorError, match="does not answer") as caught:
            simulator.run({"rate": [0.5] * 3, "start": [50, 4, 60]})
        assert caught.value.runs.failed.tolist() == [False]
        with pytest.raises(SimulatorError, match="Is it running"):
            simulator.run(POINT)
