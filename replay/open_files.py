"""Files that stay open for as long as something needs them, for results that their users never close."""

import weakref
from contextlib import ExitStack


class OpenFiles:
    """Whatever is put on `stack` is closed when the last reference to this object goes."""

    def __init__(self) -> None:
        self.stack = ExitStack()
        weakref.finalize(self, self.stack.close)
