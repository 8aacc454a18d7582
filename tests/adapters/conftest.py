import pytest

from discframe import ParameterSpace
from discframe_adapters import SubprocessSimulator


class Workshop:
    """Makes simulators of shell scripts, which start far faster than Python, and counts runs."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def simulator(self, script, space=None, **options):
        """The script's argument is the input x, unless there is another space."""
        self.write("model.sh", f'echo >> "$TALLY"\n{script}\n')
        return SubprocessSimulator(
            ["sh", "model.sh", *options.pop("arguments", [] if space else ["{{ x }}"])],
            ParameterSpace(space or {"x": (0, 10)}),
            **{"outputs": "stdout", "folder": "runs", "base": self.folder, **options},
        )

    @property
    def runs(self):
        tally = self.folder / "tally"
        return len(tally.read_text()) if tally.exists() else 0

    def kept(self, name):
        return sorted(self.folder.glob(f"runs/*/*/*/{name}"))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (folder := tmp_path / "my étude").mkdir()
    monkeypatch.setenv("TALLY", str(folder / "tally"))
    return Workshop(folder)
