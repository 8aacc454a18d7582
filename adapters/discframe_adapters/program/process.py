"""Running a program so that nothing of it is left afterwards."""

import errno
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from threading import Event, Timer

from discframe.core.errors import InputError, RunFailedError

STDOUT, STDERR = "stdout.log", "stderr.log"

# The leader of a run's process group waits on a pipe from us. However we die, the pipe closes,
# and it ends the group. It ignores the signals with which programs tidy up their own group.
_LEADER = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"]


def execute(
    arguments: Sequence[str],
    folder: Path,
    stdin: str | None,
    environment: Mapping[str, str],
    timeout: float | None,
) -> None:
    """Run a program in ``folder``, and raise RunFailedError unless its status is 0."""
    with (
        (folder / stdin if stdin else Path(os.devnull)).open("rb") as source,
        (folder / STDOUT).open("wb") as out,
        (folder / STDERR).open("wb") as err,
        _group() as group,
    ):
        try:
            process = Popen(
                arguments,
                cwd=folder,
                env={**os.environ, "PWD": str(folder), **environment},
                stdin=source,
                stdout=out,
                stderr=err,
                process_group=group,
            )
        except OSError as error:
            hint = " Check its #! line." * (error.errno in (errno.ENOENT, errno.ENOEXEC))
            raise InputError(f"Cannot start {arguments[0]}: {error.strerror}.{hint}") from None
        late = _wait(process, timeout)
    if late:
        raise RunFailedError(f"The program passed its time limit of {timeout:g} s")
    if (status := process.returncode) < 0:
        raise RunFailedError(f"The program died of signal {-status} ({signal.strsignal(-status)})")
    if status:
        raise RunFailedError(f"The program ended with status {status}")


@contextmanager
def _group() -> Iterator[int]:
    """A new process group, which ends with the block or with this process."""
    with Popen(_LEADER, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            _kill_group(leader.pid)


def _kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # all its members have ended
        os.killpg(group, signal.SIGKILL)


def _wait(process: "Popen[bytes]", timeout: float | None) -> bool:
    """Wait for the end, and say whether the time limit brought it about."""
    late = Event()

    def expire() -> None:
        late.set()
        process.kill()

    # Popen.wait(timeout) polls, which would add up to 50 ms to each run.
    timer = Timer(timeout or 0, expire)
    timer.daemon = True
    try:
        if timeout:
            timer.start()
        process.wait()
    finally:
        timer.cancel()
        process.kill()
        process.wait()
    return late.is_set() and process.returncode != 0
