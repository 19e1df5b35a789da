"""What `fairshare` and `drf` are made of: users take turns, and each turn offers that user's next job to the plan."""
