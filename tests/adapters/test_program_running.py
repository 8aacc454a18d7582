import errno
import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from discframe_adapters.program import attempts

ECHO = "echo y = $1"
HANG = "sleep 60 & echo $$ $! > pids.part; mv pids.part pids; wait"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def all_ended(shop):
    def ended(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
        except OSError:
            return True

    return all(map(ended, shop.kept("pids")[0].read_text().split()))


def test_crashes_hangs_and_nan_leave_the_other_rows_in_place(shop):
    script = f"""case $1 in
        1.0) seq 50 >&2; echo 'matrix is singular' >&2; exit 3;;
        2.0) kill -KILL $$;;
        3.0) {HANG};;
        4.0) echo y = NaN;;
        *) {ECHO};;
    esac"""
    runs = shop.simulator(script, timeout=1).run({"x": [1, 2, 3, 4, 5]})
    causes = ["status 3", "signal 9", "time limit of 1 s", "y is nan", ""]
    assert all(cause in error for cause, error in zip(causes, runs.errors, strict=True))
    assert runs.outputs["y"][4] == 5
    assert runs.errors[0].endswith("stderr.log ends:\n47\n48\n49\n50\nmatrix is singular")
    folder = Path(runs.errors[0].split("See ")[1].splitlines()[0])
    assert (folder / "stderr.log").read_text().startswith("1\n2\n")
    eventually(lambda: all_ended(shop))


def test_what_a_finished_program_left_running_is_ended(shop):
    assert not shop.simulator(f"sleep 60 & echo $! > pids; {ECHO}").run({"x": [1]}).failed.any()
    eventually(lambda: all_ended(shop))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_ctrl_c_or_a_killed_parent(shop, number):
    simulator = shop.simulator(f'if [ $1 = 2.0 ] && [ -n "$SLOW" ]; then {HANG}; fi; {ECHO}')
    (shop.folder / "simulator").write_bytes(pickle.dumps(simulator))
    code = (
        "import pickle, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "pickle.load(open('simulator', 'rb')).run({'x': [1, 2]})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=shop.folder, env=os.environ | {"SLOW": "1"}
    ) as parent:
        try:
            eventually(lambda: shop.kept("pids"))
        finally:
            parent.send_signal(number)
    eventually(lambda: all_ended(shop))
    assert simulator.run({"x": [1, 2]}).outputs["y"].values.tolist() == [1, 2]
    assert shop.runs == 3  # the first was finished, and the second was not


def test_time_in_a_queue_is_not_part_of_the_limit(shop):
    simulator = shop.simulator(f"sleep 0.3; {ECHO}", timeout=1.2)
    with ThreadPoolExecutor(1) as queue:
        waiting = [queue.submit(simulator.simulate, {"x": x}, {}, 0) for x in range(5)]
    assert [each.result()["y"] for each in waiting] == list(range(5))


@pytest.mark.parametrize("failure", ["exit 1", "exit 0", "echo y = NaN; exit 0"])
def test_a_failed_run_is_really_made_again_in_a_fresh_folder(shop, failure):
    script = (
        f'[ -e old ] && exit 9; : > old; [ $(wc -l < "$TALLY") -le 3 ] && {{ {failure}; }}; {ECHO}'
    )
    simulator = shop.simulator(script, retries=1)
    assert "last of 2 attempts" in simulator.run({"x": [1]}).errors[0]
    assert simulator.run({"x": [1]}).outputs["y"] == 1
    assert simulator.run({"x": [1]}).outputs["y"] == 1
    assert shop.runs == len(shop.kept("stderr.log")) == 4


def test_new_outputs_are_read_from_old_folders_and_a_typo_costs_no_run(shop):
    script = f"{ECHO}; printf 'z\\n7\\n' > more.csv"
    points = {"x": [1, 2]}
    shop.simulator(script).run(points)
    assert shop.simulator(script, outputs="mroe.csv").run(points).failed.all()
    outputs = shop.simulator(script, outputs=["stdout", "more.csv"]).run(points).outputs
    assert outputs["z"].values.tolist() == [7, 7]
    assert shop.runs == 2


def test_a_damaged_folder_fails_once_and_is_then_made_again(shop):
    simulator = shop.simulator(ECHO)
    simulator.run({"x": [1]})
    shop.kept("stdout.log")[0].unlink()
    assert [simulator.run({"x": [1]}).failed[0] for _ in range(2)] == [True, False]


def test_each_seed_and_draw_has_its_own_folder(shop):
    arguments = ["{{ x }}", "{{ seed }}", "{{ gain }}"]
    simulator = shop.simulator(
        "echo s = $2; echo g = $3", arguments=arguments, stochastic=True, settings={"gain": 1.0}
    )
    runs = simulator.run({"x": [1, 1]})
    assert runs.outputs["s"].values.tolist() == runs.seeds.tolist()
    assert simulator.run({"x": [1]}, {"gain": [2]}).outputs["g"] == 2
    assert shop.runs == 3
    assert {len(each.name) for each in shop.folder.glob("runs/[!.]*")} == {2}


@pytest.mark.parametrize("keep", ["all", "failed"])
def test_identical_runs_at_once_do_not_disturb_each_other(shop, keep):
    simulator = shop.simulator(ECHO, keep=keep)
    with ThreadPoolExecutor(8) as pool:
        made = pool.map(lambda x: simulator.simulate({"x": x % 2}, {}, 0)["y"], range(40))
    assert list(made) == [0, 1] * 20


def test_only_failed_folders_remain_on_request_or_without_a_folder(shop, monkeypatch):
    script = f"[ $1 = 1.0 ] && exit 1; {ECHO}"
    shop.simulator(script, keep="failed").run({"x": [1, 2, 3]})
    assert len(shop.kept("stderr.log")) == 1
    monkeypatch.setattr(tempfile, "tempdir", str(shop.folder))
    shop.simulator(script, folder=None).run({"x": [2]})
    gc.collect()
    assert not list(shop.folder.glob("discframe-*"))
    shop.simulator(script, folder=None).run({"x": [1, 2]})
    assert len(list(shop.folder.glob("discframe-*/*/*/*/stderr.log"))) == 1


def test_a_full_disk_stops_the_batch(shop, monkeypatch):
    def full(**_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    loud = shop.simulator(f"echo 'out: {os.strerror(errno.ENOSPC)}' >&2; exit 1", retries=3)
    with pytest.raises(OSError, match="No space") as caught:
        loud.run({"x": [1]})
    assert (caught.value.errno, shop.runs) == (errno.ENOSPC, 1)
    monkeypatch.setattr(attempts, "TemporaryFile", full)
    with pytest.raises(OSError, match="quota") as caught:
        shop.simulator("printf 'y = 1.2'").run({"x": [1]})
    assert caught.value.errno == errno.ENOSPC
