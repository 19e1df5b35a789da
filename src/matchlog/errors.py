"""The errors that are the user's to fix. The command line prints them as one line, with no traceback."""

from os import PathLike


class MatchlogError(Exception):
    """Something that the caller can put right. The message says what, and how."""


class InputError(MatchlogError):
    """A file or a piece of text cannot be used, with the place and the cause."""

    def __init__(
        self, cause: str, path: str | PathLike[str] | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(cause, path, line, column)
        self.cause = cause
        self.path = path
        self.line = line
        self.column = column

    def __str__(self) -> str:
        place = [str(self.path)] if self.path is not None else []
        place += [f"{name} {number}" for name, number in (("line", self.line), ("column", self.column)) if number]
        return f"{', '.join(place)}: {self.cause}" if place else self.cause


class KnobError(InputError):
    """A knob's value cannot be used. Whoever has the configuration can look up where `knob` was set."""

    def __init__(self, knob: str, problem: str) -> None:
        super().__init__(f"{knob} {problem}")
        self.args = (knob, problem)
        self.knob = knob


class MissingExtra(MatchlogError):
    """A feature needs an optional dependency that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)
        self.feature = feature
        self.extra = extra

    def __str__(self) -> str:
        from matchlog.extras import install_command  # importlib.metadata is slow to load.

        return f'{self.feature} needs the "{self.extra}" extra. Run: {install_command(self.extra)}'
