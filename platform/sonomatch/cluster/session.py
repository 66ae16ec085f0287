"""The one way to fan trials out: shared storage, resuming, and Ray started when it is needed."""

import functools
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonomatch.cluster.nodes import Offer, Resources, check_nodes, summon
from sonomatch.cluster.options import ClusterOptions
from sonomatch.cluster.start import cluster_address, connect, is_connected
from sonomatch.cluster.threads import map_on_threads
from sonomatch.cluster.trial import Device, Task, TrialContext, TrialFunction, can_use_gpu
from sonomatch.errors import InputError
from sonomatch.progress import say, track
from sonomatch.runs.arrays import Tree
from sonomatch.runs.atomic import write_bytes
from sonomatch.runs.cache import Cache, cache_root, named_storage

if TYPE_CHECKING:
    from sonomatch.cluster.pool import Pool


class _Workers:
    """A connection to Ray and a pool of workers, each made on first use."""

    def __init__(self) -> None:
        self.borrowed = is_connected()  # The caller's own Ray, which outlives this.
        self._connection = ExitStack()
        self._pool: Pool | None = None

    def connect(self, address: str | None) -> None:
        self._connection.enter_context(connect(address))

    def pool(self, resources: Resources, options: ClusterOptions) -> Pool:
        from sonomatch.cluster.pool import Pool

        if self._pool and self._pool.resources != resources:
            self.close_pool()
        if not self._pool:
            Offer.of_cluster().check(resources)
            self._pool = Pool(resources, options)
        return self._pool

    def close_pool(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()

    def __enter__(self) -> _Workers:
        return self

    def __exit__(self, *error: Any) -> None:
        pool, self._pool = self._pool, None
        try:
            if pool:
                pool.close(abandon=not self.borrowed)
        finally:
            self._connection.__exit__(*error)


_kept: ContextVar[_Workers | None] = ContextVar("kept", default=None)


@contextmanager
def keep_workers() -> Iterator[_Workers]:
    """Let the experiments in the block share one Ray and its warm workers, which hold its CPUs."""
    if (workers := _kept.get()) is not None:
        yield workers
        return
    with _Workers() as workers:
        token = _kept.set(workers)
        try:
            yield workers
        finally:
            _kept.reset(token)


class Session:
    """Runs one experiment's trials.

    Attributes:
        cache: on storage that every trial sees.
        work: a scratch folder on that storage.
        device: where the networks compute. Only a GPU that TensorFlow can use counts.
    """

    def __init__(
        self, options: ClusterOptions, root: Path, work: Path, workers: _Workers, in_process: bool
    ) -> None:
        self.cache, self.work = Cache(root, work), work
        self._options, self._workers = options, workers
        self._cpu = self._network = Resources(options.cpus_per_trial or 1)
        asked, usable = options.gpus_per_trial, False
        joins = workers.borrowed or cluster_address(options.address)
        self._in_process = in_process and not joins and not options.needs_ray
        if joins:
            cards = self._join()
            usable = any(cards.values())
            # Whoever names a share of a cluster's GPUs gets it, whether or not it is of use.
            if usable or (cards and asked):
                avoid = tuple(node for node, works in cards.items() if usable and not works)
                self._network = Resources(self._cpu.cpus, asked or 1, avoid)
            if unusable := list(cards.values()).count(False):
                say(f"TensorFlow can't use the GPUs of {unusable} node(s). See docs/cluster.md.")
        elif usable := asked != 0 and can_use_gpu():
            self._network = Resources(self._cpu.cpus, asked or 1)
        if asked and not usable:
            say("There is no GPU that TensorFlow can use, so the networks run on CPUs.")
        self.device: Device = "gpu" if usable else "cpu"

    def run(
        self,
        function: TrialFunction,
        trials: Mapping[str, Any],
        *,
        description: str,
        network: bool = False,
    ) -> dict[str, Tree]:
        """Each `function(config, context)`, in the order of `trials`. A failed trial raises.

        A trial that finished in an earlier attempt at this run is not repeated. Those that run a
        `network` get a share of a GPU where there are any. If a config has `params`, a dict of
        plain values, Tune shows them as the trial's settings.
        """
        resources, device = (self._network, self.device) if network else (self._cpu, "cpu")
        cpus = (os.process_cpu_count() or 1) if self._in_process else resources.cpus
        context = TrialContext(self.cache, self.work, cpus, device)
        with self._stamp() as stamp:
            tasks = [
                Task(name, description, function, config, context, stamp)
                for name, config in trials.items()
            ]
            is_cached = functools.cache(self.cache.has)
            unfinished = [task for task in tasks if not task.is_finished(is_cached)]
            if earlier := len(tasks) - len(unfinished):
                say(f"{description}: {earlier} of {len(tasks)} trials were finished earlier.")
            try:
                if unfinished and self._in_process:
                    map_on_threads(Task.compute, unfinished, description)
                elif unfinished:
                    self._run(unfinished, description, resources)
            except BaseException as error:
                stamp.unlink(missing_ok=True)
                if isinstance(error, Exception):
                    self._workers.close_pool()
                else:  # The signal may have reached Ray's processes too.
                    self._workers.__exit__(type(error), error, error.__traceback__)
                raise
        return {task.name: task.result() for task in tasks}

    def _run(self, tasks: list[Task], description: str, resources: Resources) -> None:
        with track(None, description, total=len(tasks)) as bar:
            self._workers.connect(self._options.address)

            def show(finished: int, metrics: dict[str, Any]) -> None:
                bar.set_postfix(metrics, refresh=False)
                bar.update(finished - bar.n)
                bar.miniters = 0  # Keeps the clock and the metrics moving during long trials.

            self._workers.pool(resources, self._options).run(tasks, show)

    def _join(self) -> dict[str, bool]:
        """Check the cluster, and return for each node with a GPU whether it is usable."""
        self._workers.connect(self._options.address)
        offer, asked = Offer.of_cluster(), self._options.gpus_per_trial
        if not named_storage(self._options.storage) and (len(offer.live) > 1 or offer.future != []):
            raise InputError(
                "This cluster has several nodes, or may add some, and no shared storage is named. "
                "Give --storage, or set SONOMATCH_STORAGE, to a folder that every node sees at "
                "the same path."
            )
        offer.check(self._cpu)
        # Only a node that is running can say whether its GPU works.
        gpu = Resources(self._cpu.cpus, asked or 1)
        expects_gpu = asked != 0 and offer.may_add(gpu) and (asked or offer.future)
        summon(gpu if expects_gpu else self._cpu)
        with self._stamp() as stamp:
            return check_nodes(self.cache.root, stamp, gpus=asked != 0)

    @contextmanager
    def _stamp(self) -> Iterator[Path]:
        stamp = self.work / f"stamp-{secrets.token_hex(8)}"
        write_bytes(stamp, b"")
        try:
            yield stamp
        finally:
            stamp.unlink(missing_ok=True)


@contextmanager
def open_session(
    options: ClusterOptions, *, key: str, in_process: bool = False
) -> Iterator[Session]:
    """The work of the run `key` is kept for resuming, until the block ends without an error.

    With `in_process`, trials run on threads here unless there is a cluster, or `options` need Ray.
    That suits trials that only run networks, which share the cores among themselves.
    """
    root = named_storage(options.storage) or cache_root()
    with Cache(root).working(key) as work, keep_workers() as workers, ExitStack() as ending:
        if options.callbacks or options.tensorboard:  # They follow this experiment and no other.
            workers.close_pool()
            ending.callback(workers.close_pool)
        yield Session(options, root, work, workers, in_process)
