"""A page of findings, tables and figures, which needs no other file and no network."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from os import PathLike

from attrs import field, frozen
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from discframe.core.errors import InputError
from discframe.tables.writing import write_text

DPI = 220
MOST_ROWS = 50
_ENCODING = {"quality": 92, "method": 2}  # a third of the size of PNG, and quicker to write
_PIXELS_AN_INCH = 110  # on a screen, where this makes a figure's text nearly as large as the page's


@frozen
class Finding:
    """A result in plain words.

    Args:
        headline: The result, in a sentence.
        detail: The figures behind it.
        caution: Whether it is bad news that a reader must not miss.
    """

    headline: str
    detail: str = ""
    caution: bool = False

    def __str__(self) -> str:
        return f"{self.headline} {self.detail}".strip()


@frozen
class Table:
    """Rows of text, each of which starts with its own heading.

    Args:
        caption: What the table shows.
        header: The heading of each column.
        rows: The cells.
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __attrs_post_init__(self) -> None:
        if wrong := [len(row) for row in self.rows if len(row) != len(self.header)]:
            raise InputError(f"Expected {len(self.header)} cells in a row, found {wrong[0]}.")


def first_rows(caption: str, header: list[str], rows: list[list[str]], total: int = 0) -> Table:
    """A table, cut short if it is long. ``total`` counts any rows that were not made."""
    if (total := total or len(rows)) > MOST_ROWS:
        caption += f" These are the first {MOST_ROWS} of {total:,}."
    return Table(caption, header, rows[:MOST_ROWS])


@frozen
class Picture:
    """A figure as an image, which :meth:`of` makes.

    Attributes:
        title: A short name, such as "Figure 1. One run". It is also the image's alternative text.
        caption: How to read it.
        webp: The image.
        inches: Its width and height.
    """

    title: str
    caption: str
    webp: bytes = field(repr=False)
    inches: tuple[float, float]

    @classmethod
    def of(cls, figure: Figure, title: str, caption: str = "", *, dpi: int = DPI) -> "Picture":
        """Draw a figure, by default sharp enough to print. The figure is not kept alive."""
        buffer, canvas, own_dpi = BytesIO(), figure.canvas, figure.dpi
        try:
            # savefig would draw it twice, the first time only for its layout.
            figure.set_dpi(dpi)
            drawing = FigureCanvasAgg(figure)
            drawing.print_webp(buffer, pil_kwargs=_ENCODING)  # type: ignore[no-untyped-call]
        finally:
            figure.set_dpi(own_dpi)
            figure.set_canvas(canvas)
        width, height = figure.get_size_inches()
        return cls(title, caption, buffer.getvalue(), (width, height))

    @property
    def uri(self) -> str:
        """The image as a data URI."""
        return f"data:image/webp;base64,{b64encode(self.webp).decode()}"

    @property
    def pixels(self) -> list[int]:
        """The width and height at which to show it on a wide screen."""
        return [round(_PIXELS_AN_INCH * side) for side in self.inches]


@frozen
class Section:
    """A heading, and then paragraphs, tables and pictures in order."""

    heading: str
    parts: Sequence[str | Table | Picture]


@frozen
class Page:
    """A report. All of its text is plain text, never markup.

    Args:
        title: Its name.
        introduction: A paragraph that says what was studied.
        findings: The results, which come first.
        sections: The evidence.
    """

    title: str
    introduction: str = ""
    findings: Sequence[Finding] = ()
    sections: Sequence[Section] = ()

    def html(self) -> str:
        """The whole page."""
        environment = Environment(
            loader=PackageLoader(__package__, "templates"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.tests["table"] = lambda part: isinstance(part, Table)
        environment.tests["picture"] = lambda part: isinstance(part, Picture)
        return environment.get_template("page.html.jinja").render(page=self)

    def write(self, path: str | PathLike[str]) -> None:
        """Write the page to a file, in UTF-8."""
        write_text(path, [self.html()])
