"""The parts of the bridge that only `steer` uses."""
