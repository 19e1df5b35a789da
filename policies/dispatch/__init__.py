"""The loop that `fairshare`, `drf` and `speculative` share: users take turns to offer their next job to the plan."""
