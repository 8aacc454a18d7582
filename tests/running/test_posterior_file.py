import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from discframe import Parameter, ParameterSpace, Posterior, Study

SPACE = ParameterSpace(
    {"a/b": (0, 1), "chain": Parameter(1, 9, integer=True), "weight": (0, 1), "$é x": (0, 1)}
)
STORED = ["a_b", "chain_", "weight_", "_é x"]


def saved(folder, weighted):
    unit = np.random.default_rng(0).random((2000, len(SPACE)))
    draws = SPACE.from_unit(unit).reshape(1 if weighted else 4, -1, len(SPACE))
    posterior = Posterior(SPACE, draws, unit[None, :, 0] if weighted else None)
    study = Study(space=SPACE, posterior=posterior, folder=folder)
    study.save()
    return study


@pytest.mark.parametrize("weighted", [False, True])
def test_arviz_opens_the_posterior(tmp_path, weighted):
    expected = saved(tmp_path, weighted).posterior.summary
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # its notice of changes to come
        import arviz
    found = arviz.from_netcdf(tmp_path / "posterior.nc")
    assert [found.posterior[name].attrs["long_name"] for name in STORED] == list(SPACE)
    table = arviz.summary(found, kind="stats", round_to="none").loc[STORED]
    assert_allclose(table["mean"], expected["mean"], rtol=0.02 if weighted else 1e-12)


def test_it_is_kept_mended_and_dropped_with_the_posterior(tmp_path):
    study, file = saved(tmp_path, False), tmp_path / "posterior.nc"
    first = file.stat()
    study.save()
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)

    with xr.open_datatree(file) as tree:
        changed = tree.load().copy(deep=True)
    changed["posterior"]["a_b"].values[0, 0] = -1
    changed.to_netcdf(file)
    study.save()
    assert xr.load_dataset(file, group="posterior")["a_b"].min() >= 0

    study.replace(posterior=None).save()
    assert not file.exists()
