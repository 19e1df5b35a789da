"""Tells a cache which machines have changed, whether by events or by the plans that it has seen."""

from matchlog.policies.placement.overlay import PoolOverlay


class MachineChanges:
    def __init__(self) -> None:
        #: The overlay that it was last asked about.
        self.overlay: PoolOverlay | None = None
        self._steps_read = 0
        self._by_events: set[str] = set()

    def since_last(self, overlay: PoolOverlay) -> set[str]:
        """The machines that may differ between this overlay and the one of the last call. At first that is all."""
        changed: set[str] = set()
        if self.overlay is None:
            self._by_events = overlay.state.watch_machines()
            changed.update(overlay.state.machines)
        elif overlay is not self.overlay:
            changed.update(self._by_events, self.overlay.changed)
            self._by_events.clear()
            self._steps_read = 0
        for _, share, _ in overlay.steps[self._steps_read :]:
            changed.add(share.machine)
        self.overlay, self._steps_read = overlay, len(overlay.steps)
        return changed
