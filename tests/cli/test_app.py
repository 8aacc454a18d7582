import subprocess
import sys
from importlib.metadata import version

QUICK_COMMANDS = """
import sys
from contextlib import suppress
from discframe.cli.app import app, main

names = [command.callback.__name__ for command in app.registered_commands]
for arguments in [["--help"], *([name, "--help"] for name in names), ["init", "lake"]]:
    with suppress(SystemExit):
        main(arguments)
print({"numpy", "pandas", "scipy", "xarray", "matplotlib"} & sys.modules.keys())
"""


def test_version(run):
    assert run("--version") == (0, f"discframe {version('discframe')}\n", "")


def test_help_and_init_import_nothing_heavy(tmp_path):
    command = [sys.executable, "-c", QUICK_COMMANDS]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert done.stdout.count("Usage: discframe") == 9
    assert (tmp_path / "lake" / "study.toml").exists()
    assert done.stdout.splitlines()[-1] == "set()"
