import re
from pathlib import Path

import pytest

import discframe
import discframe_adapters

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/guide/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    assert any(type(value).__module__.startswith("discframe") for value in names.values())


def test_every_public_name_is_in_the_reference():
    listed = set(
        re.findall(r"^   (\w+)$", (ROOT / "docs/reference/index.rst").read_text(), re.MULTILINE)
    )
    public = {
        *discframe.__all__,
        *discframe.plot.__all__,
        *discframe.tables.__all__,
        *discframe.testing.__all__,
        *discframe_adapters.__all__,
    }
    assert public - listed == {"examples", "plot", "report", "running", "tables", "testing"}
