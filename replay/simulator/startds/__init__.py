"""What simulated startds do by their own knobs: PREEMPT, retirement, draining and defragmentation."""
