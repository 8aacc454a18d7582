"""The package ``particles`` on an autoregression, run in its own environment."""

import sys
from time import process_time

import numpy as np
import particles
from particles import distributions, kalman, smc_samplers, state_space_models
from timing import timed


class Model(kalman.LinearGauss):
    """The same model as ``benchmarks.linear.Autoregression``, with an error of 0.5."""

    def __init__(self, memory, noise):
        super().__init__(rho=memory, sigmaX=noise, sigmaY=0.5, sigma0=1.0)


def run_filter(values, count):
    """The log likelihood from a bootstrap filter."""
    model = state_space_models.Bootstrap(ssm=Model(0.9, 0.5), data=values)
    (algorithm := particles.SMC(fk=model, N=count)).run()
    return algorithm.logLt


def run_smc2(values, points, count, moves):
    """The log evidence."""
    priors = {"memory": distributions.Uniform(0, 1), "noise": distributions.Uniform(0.1, 2)}
    model = smc_samplers.SMC2(
        Model,
        distributions.StructDist(priors),
        values,
        init_Nx=count,
        wastefree=False,
        len_chain=moves + 1,
    )
    (algorithm := particles.SMC(fk=model, N=points)).run()
    return algorithm.logLt


if __name__ == "__main__":
    task = dict(np.load(sys.argv[1]))
    run_filter(task["long"], 100)  # compiles its resampling
    seconds = [
        timed(lambda count=count: run_filter(task["long"], int(count)), 1)[1]
        for count in task["counts"]
    ]
    start = process_time()
    evidence = run_smc2(task["short"], *task["smc2"].tolist())
    np.savez(sys.argv[1], filter=seconds, smc2=process_time() - start, log_evidence=evidence)
