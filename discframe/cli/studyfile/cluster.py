"""The Dask cluster that study.toml describes."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, Self

from attrs import frozen

from discframe.cli.studyfile.building import call, structure
from discframe.cli.studyfile.keys import keys_of
from discframe.cli.studyfile.names import split_kind
from discframe.cli.studyfile.places import at
from discframe.core.errors import DiscframeError, InputError, require_count, unknown

_LOOPBACK = "127.0.0.1:0"
_PATIENCE = 30.0  # seconds


@frozen
class Scheduler:
    """A Dask scheduler that is running already, and how many seconds to wait for it."""

    address: str
    timeout: float = _PATIENCE

    def start(self, stack: ExitStack) -> Any:
        """A client, which closes with ``stack``."""
        return _client(stack, self.address, self.timeout)


@frozen
class Queue:
    """A dask-jobqueue class and its arguments."""

    kind: Any
    arguments: Mapping[str, Any]

    @classmethod
    def of(cls, table: Mapping[str, Any], workers: int | None) -> Self:
        """Check a table's keys. ``workers`` overrides its ``n_workers``."""
        import dask_jobqueue

        kinds = {n: kind for n, kind in vars(dask_jobqueue).items() if hasattr(kind, "job_cls")}
        name, arguments = split_kind(table, "SLURMCluster")
        if name not in kinds:
            raise InputError(unknown("kind", name, kinds))
        keys = [*keys_of(kinds[name].job_cls), *keys_of(kinds[name])]
        for key in arguments:
            if key not in keys:
                raise InputError(unknown("key", key, keys))
        arguments["n_workers"] = workers or arguments.get("n_workers")
        require_count("n_workers, or --workers,", arguments["n_workers"])
        with at("scheduler_options"):
            options = structure(arguments.get("scheduler_options", {}), dict[str, Any])
            # Dask serves pages from the scheduler and each worker, by default to any machine.
            options = {"dashboard": False, "dashboard_address": _LOOPBACK} | options
            if str(options["dashboard_address"]).split(":")[0] not in ("127.0.0.1", "localhost"):
                raise InputError("dashboard_address must be on loopback, such as 127.0.0.1:8787.")
        with at("worker_extra_args"):
            extra = structure(arguments.get("worker_extra_args", []), list[str])
        extra += ["--no-dashboard", "--dashboard-address", _LOOPBACK]
        return cls(
            kinds[name], arguments | {"scheduler_options": options, "worker_extra_args": extra}
        )

    def start(self, stack: ExitStack) -> Any:
        """A client. Its jobs are cancelled when ``stack`` closes."""
        cluster = stack.enter_context(self.kind(**{**self.arguments, "n_workers": 0}))
        # Dask submits in the background, and a job that is refused would be awaited for ever.
        cluster.sync(_submit, cluster, self.arguments["n_workers"])
        return _client(stack, cluster, _PATIENCE)


def _client(stack: ExitStack, cluster: Any, timeout: float) -> Any:
    from distributed import Client

    client = Client(cluster, timeout=timeout, set_as_default=False)  # type: ignore[no-untyped-call]
    return stack.enter_context(client)


async def _submit(cluster: Any, workers: int) -> None:
    from distributed import Status

    # Dask logs a refusal's traceback too, and then expects to close the job that never was.
    logger = logging.getLogger("tornado.application")
    logger.addFilter(quiet := lambda _: False)
    try:
        cluster.scale(workers)
        await cluster
    except (OSError, RuntimeError):
        for job in cluster._created:
            if job.job_id is None:
                job.status = Status.closed
        raise
    logger.removeFilter(quiet)


def read_cluster(table: Mapping[str, Any], workers: int | None) -> Scheduler | Queue:
    """Check the table ``[cluster]``, and start nothing."""
    with at("cluster"):
        if not (find_spec("distributed") and find_spec("dask_jobqueue")):
            raise InputError("Dask is not installed. Run: pip install dask-jobqueue")
        if "kind" in table:
            return Queue.of(table, workers)
        if workers:
            raise InputError("a scheduler has workers of its own, so leave out --workers.")
        return call(Scheduler, table)


@contextmanager
def connected(cluster: Scheduler | Queue) -> Iterator[Any]:
    """A Dask client, for the length of the block."""
    with ExitStack() as stack:
        try:
            client = cluster.start(stack)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(str(error).rpartition("stderr:")[2].split())
            raise DiscframeError(f"Cannot start or reach the cluster: {cause}") from None
        yield client
