"""The trio driver: runs a process's actors against a log, a clock and real executors."""
