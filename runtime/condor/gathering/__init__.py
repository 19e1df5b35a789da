"""`gather` copies what a replay needs from a real pool into a `folder`: `ads`, `knobs`, `event_logs` and `dags`."""
