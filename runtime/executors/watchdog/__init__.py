"""A separate process that starts one startd's jobs, so that they neither depend on the startd nor outlast its lease.

It kills every job when the lease runs out. If the startd dies, the jobs go on, and it keeps the end of each until a
new startd has connected and put that in the log. It runs with an empty environment, as a package apart from matchlog
that has only the standard library. They exchange lines of JSON over a socket:

    from the startd   ["adopt", latest_until], first   ["lease", until]
                      ["start", key, launch]   ["stop", key, fate]   ["forget", key]
    to it             ["runs", pid, {key: [started, devices, group, ending]}], first
                      ["started", key, group]   ["ended", key, ending]

An ending is [cause, exit_code, signal, reason, hold_code, hold_subcode, ended]. Times are seconds on `time.monotonic`,
which the processes of a host share.
"""

#: A startd may adopt a watchdog of an earlier release. Raise this for a change that one of them could not follow.
PROTOCOL = 1
