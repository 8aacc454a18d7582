import numpy as np
import pytest
import xarray as xr

from discframe import InputError, plot

HEIGHT = xr.DataArray(
    np.arange(1.0, 13).reshape(4, 3), {"x": [0, 1, 2, 3], "y": [2, 1, 0]}, name="height"
)


def test_maps_share_a_scale_keep_their_masks_and_have_x_across(printable):
    figure = plot.field({"true": HEIGHT, "doubled": 2 * HEIGHT.T.where(HEIGHT > 1)}, contours=3)
    first, second = (axes.collections[0] for axes in figure.axes[:2])
    assert first.get_clim() == second.get_clim() == (1, 24)
    np.testing.assert_array_equal(first.get_array(), HEIGHT.values.T[::-1])
    assert np.argwhere(second.get_array().mask).tolist() == [[2, 0]]
    printable(figure)


def test_each_point_gets_a_map_about_the_centre():
    figure = plot.field(xr.concat([HEIGHT, HEIGHT - 2], "point").T, centre=0)
    assert [axes.get_title() for axes in figure.axes[:2]] == ["point 0", "point 1"]
    assert figure.axes[0].collections[0].get_clim() == (-12, 12)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        (HEIGHT[0], {}, "two dimensions"),
        ([1, 2], {}, "Expected a DataArray"),
        (HEIGHT * np.nan, {}, "missing"),
        (-HEIGHT, {"log": True}, "above zero"),
    ],
)
def test_what_cannot_be_mapped_is_refused(fields, options, message):
    with pytest.raises(InputError, match=message):
        plot.field(fields, **options)
