"""What the matcher keeps between cycles. It is all a cache: dropping it changes no decision."""

from msgspec.structs import replace

from matchlog.events.model import Machine
from matchlog.events.state import PoolState
from matchlog.policies.matching.autoclusters import Shapes
from matchlog.policies.matching.claims import ClaimView
from matchlog.policies.matching.columns import View
from matchlog.policies.matching.layout import Layout
from matchlog.policies.matching.slot_ad import Holders
from matchlog.policies.placement.overlay import Board


class PoolViews:
    """Three pictures of the pool: as a plan has left it, as the cycle found it, and with no jobs at all."""

    def __init__(self, state: PoolState) -> None:
        state.changed_machines = set()
        self._state = state
        self._board = self._untouched = Board(state, state.cores.free)
        self._steps_read = 0
        self._lay_out()

    def _lay_out(self) -> None:
        self.layout = Layout(self._state)
        self.shapes = Shapes(self.layout)
        self.current = View(self.layout, lambda name: self._board.look(name), skips_full=True)
        self.opening = View(self.layout, self._untouched.look)
        self.empty = View(self.layout, self._look_emptied, twin=self.opening)
        self.claims = ClaimView(self.opening)

    def _look_emptied(self, name: str) -> tuple[Machine, Holders]:
        machine = self._state.machines[name]
        return replace(machine, free_cpus=machine.cpus, used={}), ()

    def begin_cycle(self) -> None:
        """Take in what the fold has changed since the last plan."""
        touched, self._state.changed_machines = self._state.changed_machines or set(), set()
        self.shapes = self.shapes.tidied(len(self._state.jobs))
        if not self.layout.still_holds(self._state, touched):
            self._board, self._steps_read = self._untouched, 0
            self._lay_out()
        elif touched:
            for view in (self.current, self.opening, self.empty):
                view.journal.clear()  # Rankings last only as long as their plan, and the pool has moved on.
                view.touch(touched)
            self.claims.touch(touched)

    def follow(self, board: Board) -> View:
        """Make `current` show that board."""
        if board is not self._board:
            self.current.touch(self._board.changed)
            self._board, self._steps_read = board, 0
        if self._steps_read < len(board.steps):
            self.current.touch(share.machine for _, share, _ in board.steps[self._steps_read :])
            self._steps_read = len(board.steps)
        return self.current
