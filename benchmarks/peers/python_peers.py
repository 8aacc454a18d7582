"""Runs in a peer's own environment: ``python_peers.py PEER TASK.npz`` answers in that file.

Every peer fits the same model: standardised outputs, a squared-exponential kernel with a length
for each input, and a nugget, by L-BFGS from one start. Each ``fit_*`` returns a function from
points to their mean and sd.
"""

import sys
import warnings

import numpy as np
from timing import timed

CHUNK = 2048  # points at a time; one call for all of them is slower
NUGGET, LEAST_NUGGET = 1e-3, 1e-8
LEAST_LENGTH = 0.1  # without it, a long step lands on a fit that is all noise, or on NaN


def fit_scikit_learn(inputs, values):
    """scikit-learn's GaussianProcessRegressor."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(inputs.shape[1]), (LEAST_LENGTH, 1e5))
    kernel += kernels.WhiteKernel(NUGGET, (LEAST_NUGGET, 1))
    model = GaussianProcessRegressor(kernel).fit(inputs, values)
    return lambda points: model.predict(points, return_std=True)


def fit_gpy(inputs, values):
    """GPy's GPRegression."""
    import GPy

    kernel = GPy.kern.RBF(inputs.shape[1], ARD=True)
    model = GPy.models.GPRegression(inputs, values[:, None], kernel, noise_var=NUGGET)
    model.optimize()

    def predict(points):
        mean, variance = model.predict(points)
        return mean[:, 0], np.sqrt(variance[:, 0])

    return predict


def fit_gpytorch(inputs, values):
    """GPyTorch's ExactGP, in double precision and with exact factorisations."""
    import gpytorch
    import torch

    class Model(gpytorch.models.ExactGP):
        def forward(self, points):
            return gpytorch.distributions.MultivariateNormal(self.mean(points), self.kernel(points))

    torch.set_num_threads(1)
    x, y = torch.tensor(inputs), torch.tensor(values)
    floor = gpytorch.constraints.GreaterThan(LEAST_NUGGET)
    model = Model(x, y, gpytorch.likelihoods.GaussianLikelihood(noise_constraint=floor))
    model.mean = gpytorch.means.ConstantMean()
    least = gpytorch.constraints.GreaterThan(LEAST_LENGTH)
    smooth = gpytorch.kernels.RBFKernel(inputs.shape[1], lengthscale_constraint=least)
    model.kernel = gpytorch.kernels.ScaleKernel(smooth)
    model.double()
    model.likelihood.noise, model.kernel.base_kernel.lengthscale = NUGGET, 1.0
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.LBFGS(model.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        value = -likelihood(model(x), y)
        value.backward()
        return value

    optimiser.step(loss)
    model.eval()

    def predict(points):
        with torch.no_grad(), gpytorch.settings.min_variance(double_value=1e-14):
            predicted = model.likelihood(model(torch.tensor(points)))
            return predicted.mean.numpy(), predicted.stddev.numpy()

    return predict


FITS = {"scikit-learn": fit_scikit_learn, "GPy": fit_gpy, "GPyTorch": fit_gpytorch}


def answer(fit, task):
    """Fit and predict every output; if the task has ``points``, time predicting and screening."""
    centre, scale = task["values"].mean(axis=0), task["values"].std(axis=0)
    columns = ((task["values"] - centre) / scale).T
    models, seconds = timed(lambda: [fit(task["inputs"], column) for column in columns])

    def predict(output, points):
        parts = [models[output](points[at : at + CHUNK]) for at in range(0, len(points), CHUNK)]
        mean, sd = np.concatenate(parts, axis=1) * scale[output]
        return mean + centre[output], sd

    def passes(output, points):
        mean, sd = predict(output, points)
        return np.abs(mean - task["target"][output]) <= 3 * (task["target_sd"][output] + sd)

    def screen(points):
        for output in order:
            if len(points):
                points = points[passes(output, points)]
        return len(points) / len(task["points"])

    outputs = range(len(models))
    mean, sd = np.stack([predict(output, task["test"]) for output in outputs], axis=-1)
    found = {"mean": mean, "sd": sd, "fit": seconds}
    if "points" in task:
        order = sorted(outputs, key=lambda output: passes(output, task["test"]).sum())
        found["predict"] = timed(lambda: [predict(each, task["points"]) for each in outputs])[1]
        found["kept"], found["screen"] = timed(lambda: screen(task["points"]))
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen, line = FITS[sys.argv[1]], np.linspace(0, 1, 8)
    chosen(line[:, None], np.sin(9 * line))  # so that imports are not timed
    np.savez(sys.argv[2], **answer(chosen, dict(np.load(sys.argv[2]))))
