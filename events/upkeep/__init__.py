"""Backs up, archives and repairs a log. docs/how-to/look-after-a-log.md shows when."""

from matchlog.events.upkeep.archive import Archived, archive
from matchlog.events.upkeep.backup import Backup, backup
from matchlog.events.upkeep.repair import Loss, Repair, repair

__all__ = ["Archived", "Backup", "Loss", "Repair", "archive", "backup", "repair"]
