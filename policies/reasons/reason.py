"""The value that every explanation is made of."""

from msgspec import Struct


class Reason(Struct, frozen=True):
    """One sentence of an explanation, with fields for programs to read."""

    #: A word that programs can rely on, such as `resources`, `requirements`, `limit`, `quota` or `reservation`.
    kind: str
    text: str
    #: The other jobs that it is about: the holders of a resource, or the owner of a reservation.
    jobs: tuple[str, ...] = ()
    #: False when the job could not run even if every other job left.
    waiting_helps: bool = True
