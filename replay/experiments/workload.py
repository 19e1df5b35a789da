"""A trace as a Python object: read once, and then cut, scaled, resampled and replayed any number of times."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Union, Unpack
from warnings import warn

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.types import UserAdjusted
from matchlog.replay.experiments.job_rows import Row, as_row, keep_jobs, not_in_row
from matchlog.replay.frames import Frame, Library, is_frame, make_frame
from matchlog.replay.traces import ReadOptions, Trace, TraceJob, read_trace
from matchlog.replay.traces.options import ReadArguments, as_paths
from matchlog.replay.traces.tables.in_memory import TableInMemory
from matchlog.runtime.loader.options import plain
from matchlog.textfile import FilePath
from matchlog.units import Duration, Time, parse_whole
from matchlog.words import count, listed

#: A file, several that are one trace, rows, a data frame, or a workload that has been read.
TraceSource = Union[FilePath, Iterable[Any], Frame, "Workload"]
#: A change to a trace, and what it adds to the workload's name.
Step = tuple[Callable[[Trace], None], str]


class Workload:
    """A trace's jobs and machines. No method changes it: each returns another workload.

    It takes what `replay` takes as its trace, and `replay`'s options for reading it.
    """

    def __init__(
        self,
        trace: TraceSource,
        *,
        machines: FilePath | Sequence[FilePath] | None = None,
        **reading: Unpack[ReadArguments],
    ) -> None:
        options = ReadOptions(machines=machines, **reading)
        if isinstance(trace, Workload):
            vars(self).update(vars(trace._with(machines=machines, **reading)))
        else:
            self._read(kept(trace), options)

    def _read(self, source: list[FilePath] | TableInMemory, options: ReadOptions) -> None:
        self._source, self._options, self._steps = source, options, tuple[Step, ...]()
        if isinstance(source, list):
            self.trace = read_trace(source, options)
        else:
            with source.as_file() as path:
                self.trace = read_trace(path, replace(options, separator=","))

    @property
    def files(self) -> list[FilePath]:
        """Every file that it was read from."""
        options = self._options
        others = [*as_paths(options.machines), options.config, options.userprio]
        return [*(self._source if isinstance(self._source, list) else ()), *filter(None, others)]

    @property
    def origin(self) -> FilePath:
        """What an error in it is said to be in."""
        return self._source[0] if isinstance(self._source, list) else self._source.name

    @property
    def name(self) -> str:
        """Where it came from, and what has been done to it."""
        source = self._source
        origin = listed([Path(file).name for file in source], 3) if isinstance(source, list) else source.name
        return ", ".join(filter(None, [origin, _in_words(self._options), *(words for _, words in self._steps)]))

    @property
    def load(self) -> float | None:
        """Its jobs' core time, over the pool's from the first submission to the last. None if the pool had none."""
        work_ms = last_ms = 0
        for job in self._measured():
            work_ms += job.request.cpus * (job.run_ms + sum(run.run_ms for run in job.earlier_runs))
            last_ms = job.submit_ms
        capacity_ms = self.trace.timeline.capacity_ms(self.trace.measured_from_ms, last_ms)
        return work_ms / capacity_ms if capacity_ms else None

    def window(self, since: Time | None = None, until: Time | None = None) -> Self:
        """The jobs submitted in that time, in the pool as it stood at `since`."""
        return self._with(since=since, until=until)

    def warmed_up(self, duration: Duration) -> Self:
        """The same, but the jobs submitted in that much time at the start only fill the pool, and are not measured."""
        return self._with(warm_up=duration)

    def filtered(self, keeps: Callable[[Row], object]) -> Self:
        """The jobs for whose row the function is true. A DAG goes whole with its first job."""
        return self._then(partial(keep_jobs, keeps=keeps), "filtered")

    def scaled(self, load: float) -> Self:
        """Over the same time, each user submits that many times as many jobs of each size."""
        from matchlog.replay.what_if.changes import MAX_LOAD
        from matchlog.replay.what_if.load import scale

        if not isinstance(load := plain(load), int | float) or not 0 < load <= MAX_LOAD:
            raise MatchlogError(f"load must be a number above 0, and at most {MAX_LOAD}, not {load!r}")
        return self if load == 1 else self._then(partial(scale, load=load), f"{load:g} times the load")

    def resampled(self, seed: int, *, weeks: int | None = None, by_user: bool = False) -> Self:
        """That many weeks, by default as many as it has, each drawn at random from its own.

        `by_user` makes the draw for each user separately, so that users meet who did not in the recording.
        """
        from matchlog.replay.what_if.weeks import resample

        seed = parse_whole("seed", plain(seed))
        weeks = None if weeks is None else parse_whole("weeks", plain(weeks), 1)
        words = f"{count(weeks, 'week') if weeks else 'weeks'}{' of each user' * by_user} by seed {seed}"
        return self._then(partial(resample, seed=seed, weeks=weeks, by_user=by_user), words)

    def rows(self) -> Iterator[Row]:
        """A dict for each measured job, in order, under the names that `replay` reads. Times are in seconds."""
        omitted = dict[str, None]()
        for job in self._measured():
            omitted |= dict.fromkeys(not_in_row(job, len(self.trace.machines)))
            yield as_row(job)
        if omitted:
            cause = f"the rows of {self.name} leave out its {listed(list(omitted), len(omitted))}"
            warn(f"{cause}, so a replay of them will differ. To replay some of its jobs, use filtered()", stacklevel=2)

    def to_frame(self, library: Library = "pandas") -> Frame:
        """Its `rows`, as a data frame."""
        return make_frame(self.rows(), library)

    def __len__(self) -> int:
        """How many jobs are measured."""
        return len(self.trace) - self.trace.background_jobs

    def __repr__(self) -> str:
        cores = self.trace.timeline.peak_cpus()
        return f"<Workload {self.name}: {count(len(self), 'job')} for {count(cores, 'core')}>"

    def _measured(self) -> Iterator[TraceJob]:
        return (job for job in self.trace if not job.is_background)

    def _with(self, **options: Any) -> Self:
        """With more options. Jobs are fitted to the machines as they are read, so most mean reading them again."""
        given = {name: value for name, value in options.items() if value is not None}
        if not given:
            return self
        from matchlog.replay.traces.assembly.window import cut, warm_up

        duration = given.pop("warm_up", None)
        window = {name: given.pop(name) for name in ("since", "until") if name in given}
        # Which usage a userprio dump gives depends on where the window starts.
        has_userprio = any(isinstance(setting, UserAdjusted) for setting in self.trace.settings)
        if window and has_userprio and not self._steps and not self.trace.window:
            given, window = given | window, {}
        workload = self._reread(replace(self._options, **given)) if given else self
        if window:
            times = ReadOptions(**window, timezone=workload._options.timezone)
            workload = workload._then(partial(cut, options=times), _in_words(times))
        if duration is not None:
            workload = workload._then(partial(warm_up, duration=duration), _in_words(ReadOptions(warm_up=duration)))
        return workload

    def _reread(self, options: ReadOptions) -> Self:
        workload = copy(self)
        workload._read(self._source, options)
        for step in self._steps:
            workload = workload._then(*step)
        return workload

    def _then(self, change: Callable[[Trace], None], words: str) -> Self:
        other = copy(self)
        other.trace, other._steps = self.trace.copy(), (*self._steps, (change, words))
        change(other.trace)
        if not len(other):
            raise MatchlogError(f"{other.name}: no job is left")
        return other


def kept(source: TraceSource) -> list[FilePath] | TableInMemory:
    """The source in a form that can be read again, and sent to another process."""
    if isinstance(source, str | PathLike):
        return [source]
    if isinstance(source, TableInMemory):
        return source
    if is_frame(source):
        return TableInMemory.of_frame(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise MatchlogError(f"a trace is a file, a list of files or of rows, or a data frame, not {source!r:.60}")
    items = list(source)
    return items if all(isinstance(each, str | PathLike) for each in items) else TableInMemory.of_rows(items)


def _in_words(options: ReadOptions) -> str:
    times = {"since": options.since, "until": options.until, "warm-up": options.warm_up}
    return " ".join(f"{name} {time}" for name, time in times.items() if time is not None)
