"""Questions about a log: `verify`, `why` and `events`."""
