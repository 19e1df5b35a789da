"""What a daemon tells its operator: a line for each incident, and metrics for Prometheus."""
