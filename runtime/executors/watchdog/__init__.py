"""The ancestor of one startd's jobs, and a process of its own, so that they end even when the startd cannot end them.

It kills every job when the lease runs out or the startd dies. The startd runs it with an empty environment, as a
package apart from matchlog that has only the standard library, and they trade lines of JSON over a socket:

    ["lease", until]   ["start", key, launch]   ["stop", key, grace, signal, will_rerun]       from the startd
    ["started", key, pid]   ["ended", key, cause, exit_code, signal, reason, *hold_codes]  to it

Times are seconds on `time.monotonic`, which the processes of a host share.
"""
