import re
from base64 import b64decode
from io import BytesIO

import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from discframe import InputError
from discframe.report import Finding, Page, Picture, Section, Table


def test_all_text_is_escaped_and_written_as_utf8(tmp_path):
    text = '<i>"Zürich" & co</i>'
    picture = Picture.of(Figure((1, 1)), text, text)
    parts = [text, Table(text, [text, text], [[text, text]]), picture]
    Page(text, text, [Finding(text, text)], [Section(text, parts)]).write(tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<i>" not in html
    assert html.count("&lt;i&gt;&#34;Zürich&#34; &amp; co&lt;/i&gt;") == 15


def test_a_picture_is_embedded_at_print_resolution():
    html = Page("t", sections=[Section("s", [Picture.of(Figure((2, 1)), "p")])]).html()
    image = b64decode(re.search(r'src="data:image/webp;base64,([^"]+)"', html)[1])
    assert imread(BytesIO(image), "webp").shape[:2] == (220, 440)
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', html))
    assert "@media print" in html


def test_only_bad_news_is_marked():
    html = Page("t", findings=[Finding("Good."), Finding("Bad.", caution=True)]).html()
    assert re.findall(r'<li class="caution"><strong>(.*?)<', html) == ["Bad."]


def test_a_ragged_table_is_refused():
    with pytest.raises(InputError, match="Expected 2 cells in a row, found 1"):
        Table("t", ["a", "b"], [["1"]])
