"""Runs in surmise's environment, which has scikit-learn too, and answers in the task's file.

A task names a ``method``, and has ``inputs``, ``values`` and ``test`` as any other, and a ``rank``.
"""

import sys
import warnings

import numpy as np
from python_peers import fit_scikit_learn
from timing import timed


def fit_pca(task):
    """Principal components of the values, and scikit-learn's Gaussian process for each score."""
    from sklearn.decomposition import PCA

    pca = PCA(int(task["rank"]), whiten=True, random_state=0)
    scores = pca.fit_transform(task["values"])
    models = [fit_scikit_learn(task["inputs"], column) for column in scores.T]
    left_out = ((task["values"] - pca.inverse_transform(scores)) ** 2).mean(axis=0)

    def predict(points):
        mean, sd = np.stack([model(points) for model in models], axis=-1)
        variance = sd**2 * pca.explained_variance_ @ pca.components_**2
        return pca.inverse_transform(mean), np.sqrt(variance + left_out)

    return predict


def fit_surmise(task):
    """One of surmise's principal-component emulators, with its default settings."""
    import surmise

    surmise.set_RNG(np.random.default_rng(0))
    cells = np.arange(task["values"].shape[1])[:, None]
    model = surmise.emulator(cells, task["inputs"], task["values"].T, str(task["method"]))

    def predict(points):
        parts = [model.predict(cells, each) for each in np.array_split(points, len(points) // 8)]
        mean, variance = (
            np.hstack([getattr(p, name)() for p in parts]) for name in ("mean", "var")
        )
        return mean.T, np.sqrt(variance.T)

    return predict


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    import surmise  # noqa: F401 - so that imports are not timed
    from sklearn import decomposition, gaussian_process  # noqa: F401

    given = dict(np.load(sys.argv[1]))
    fitted, seconds = timed(lambda: (fit_pca if given["method"] == "PCA" else fit_surmise)(given))
    found = fitted(given["test"])
    np.savez(sys.argv[1], mean=found[0], sd=found[1], fit=seconds)
