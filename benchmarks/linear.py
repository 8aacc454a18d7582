"""Linear Gaussian models, whose exact answers statsmodels' Kalman filter gives."""

import numpy as np
import xarray as xr
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from discframe import Normal, Observations, ParameterSpace, SDEModel, StateSpaceModel


class Autoregression(StateSpaceModel):
    """x' = memory x + N(0, noise²) from N(start, spread²), observed with an ``error``."""

    def __init__(self, times, ranges, start=0.0, spread=1.0):
        self.times, self.space = times, ParameterSpace(ranges)
        self.start, self.spread = start, spread

    def initial(self, inputs, noise):
        """Gaussian."""
        return {"x": self.start + self.spread * noise.normal()}

    def transition(self, state, start, end, inputs, noise):
        """One step, however long."""
        return {"x": inputs["memory"] * state["x"] + inputs["noise"] * noise.normal()}

    def observe(self, state, time, inputs):
        """With Gaussian error."""
        return {"y": Normal(state["x"], inputs["error"])}

    def kalman(self, values, memory, noise, error):
        """The exact filter and smoother."""
        return kalman(values, memory, noise**2, error**2, self.start, self.spread)


class Relaxation(SDEModel):
    """dx = -rate x dt + noise dW from N(0, 1), observed with an ``error``."""

    space = ParameterSpace({"rate": (0, 2), "noise": (0.1, 2), "error": (0.01, 1)})
    step = 0.1

    def __init__(self, times):
        self.times = times

    def initial(self, inputs, noise):
        """Standard normal."""
        return {"x": noise.normal()}

    def drift(self, state, time, inputs):
        """Towards zero."""
        return {"x": -inputs["rate"] * state["x"]}

    def diffusion(self, state, time, inputs):
        """Constant."""
        return {"x": inputs["noise"]}

    def observe(self, state, time, inputs):
        """With Gaussian error."""
        return {"y": Normal(state["x"], inputs["error"])}

    def kalman(self, values, rate, noise, error):
        """The exact filter and smoother of the Euler steps."""
        memory, variance = np.ones(len(values)), np.zeros(len(values))
        for number, gap in enumerate(np.diff(self.times)):
            for length in np.diff([*np.arange(0, gap - 1e-9, self.step), gap]):
                memory[number] *= 1 - rate * length
                variance[number] = variance[number] * (1 - rate * length) ** 2 + noise**2 * length
        return kalman(values, memory, variance, error**2, 0, 1)


def kalman(values, memory, variance, error_variance, start, spread):
    """Filter and smooth one series, in which NaN is a gap. The dynamics may change with time."""
    exact = KalmanSmoother(1, 1)
    exact.bind(np.array(values, float))
    exact["design"] = exact["selection"] = [[1.0]]
    exact["transition"] = np.reshape(memory, (1, 1, -1)).astype(float)
    exact["state_cov"] = np.reshape(variance, (1, 1, -1)).astype(float)
    exact["obs_cov"] = [[float(error_variance)]]
    exact.initialize_known(np.array([float(start)]), np.array([[float(spread) ** 2]]))
    return exact.smooth()


def observed(values, times):
    """A series as observations with no error of their own."""
    return Observations({"y": xr.DataArray(values, {"time": times}, "time")}, sd=0)
