import gc
import inspect
import subprocess
import sys
import weakref
from io import BytesIO

import matplotlib as mpl
import pytest
from matplotlib import pyplot

from discframe import ABC, InputError, Study, plot
from discframe.examples import toy

PLOTS = sorted(set(plot.__all__) - {"detached", "evidence", "field", "main_effects", "sensitivity"})
MATCHING = ["implausibility", "slices", "space_removed", "validation"]
LATER = ["choices", "generations", "posterior", "risk", "scaling"]  # see test_conclusions
OTHERS = ["conflict", "log_likelihood", "reduction"]  # see test_every_result
FILTERED = ["filtering", "paths"]  # see test_state_space_plots


@pytest.mark.parametrize("name", sorted(set(PLOTS) - {*MATCHING, *LATER, *OTHERS, *FILTERED}))
@pytest.mark.parametrize("study", ["single", "scalars", "awkward"])
def test_no_text_is_covered_or_cut_off(request, printable, study, name):
    printable(getattr(plot, name)(request.getfixturevalue(study)))


@pytest.mark.parametrize("name", MATCHING)
@pytest.mark.parametrize("study", ["emulated", "empty", "noisy"])
def test_nor_is_any_in_the_plots_of_a_match(request, printable, study, name):
    printable(getattr(plot, name)(request.getfixturevalue(study)))


def test_nor_in_that_of_the_generations(printable):
    printable(plot.generations(ABC(1).run(Study(toy.simulator(), toy.observations()))))


@pytest.mark.parametrize("name", PLOTS)
def test_a_bare_study_is_refused_and_leaves_no_figure(decay, name):
    lacking = "no (runs|waves|experiments|forecast|observations|posterior|results)"
    with pytest.raises(InputError, match=lacking):
        getattr(plot, name)(Study(decay.simulator))
    with pytest.raises(InputError, match="list"):
        getattr(plot, name)([1, 2])
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("name", sorted(set(plot.__all__) - {"detached", "evidence"}))
def test_each_takes_its_source_then_what_to_show_then_keywords(name):
    parameters = inspect.signature(getattr(plot, name)).parameters.values()
    first, *rest = (each.name for each in parameters if each.kind != each.KEYWORD_ONLY)
    assert first in ("source", "study")
    assert rest in ([], ["names"], ["outputs"], ["pairs"])


def test_pyplot_holds_the_figure_and_keeps_its_settings(decay):
    settings = dict(mpl.rcParams)
    figure = plot.forecast(decay)
    assert [pyplot.figure(number) for number in pyplot.get_fignums()] == [figure]
    assert dict(mpl.rcParams) == settings


def test_a_detached_figure_saves_and_is_then_freed(decay):
    with plot.detached():
        figure = plot.forecast(decay)
    figure.savefig(buffer := BytesIO(), format="pdf")
    assert buffer.getvalue().startswith(b"%PDF")
    alive = weakref.ref(figure)
    del figure
    gc.collect()
    assert alive() is None
    assert plot.forecast(decay).number == 1


def test_the_library_does_not_import_matplotlib():
    code = "import sys; from discframe import Study; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
