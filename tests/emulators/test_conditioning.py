import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from discframe.emulators.conditioning import Conditioning, Terms


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 8), st.integers(1, 3), st.floats(0.1, 10))
def test_it_is_the_joint_update_of_runs_and_points(seed, runs, terms, variance):
    rng, count = np.random.default_rng(seed), runs + 3
    factor, basis = rng.normal(size=(count, 2 * count)), rng.normal(size=(count, terms))
    residual, root, mean = (
        factor @ factor.T,
        rng.normal(size=(terms, terms)),
        rng.normal(size=terms),
    )
    values, seen, new = rng.normal(size=runs), slice(runs), slice(runs, None)

    joint, prior = variance * residual + basis @ root @ root.T @ basis.T, basis @ mean
    gain = np.linalg.solve(joint[seen, seen], joint[seen, new]).T
    expected = joint[new, new] - gain @ joint[seen, new]

    update = Conditioning(residual[seen, seen].copy(), basis[seen], values, variance, mean, root)
    here = Terms(basis[new], residual[seen, new])
    blocks = [(slice(None), here.with_runs.copy())]
    linear, variances = update.explain(here.basis, residual.diagonal()[new], blocks)
    np.testing.assert_allclose(linear[0], prior[new] + gain @ (values - prior[seen]), atol=1e-9)
    np.testing.assert_allclose(variances, expected.diagonal(), atol=1e-9)
    np.testing.assert_allclose(
        update.covariance(residual[new, new], here, here), expected, atol=1e-9
    )
