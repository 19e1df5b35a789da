"""A separate process that starts one startd's jobs, so that they can be killed even if the startd is dead or stuck.

It kills every job when the lease runs out or the startd dies. The startd runs it with an empty environment, as a
package apart from matchlog that has only the standard library, and they exchange lines of JSON over a socket:

    ["lease", until]   ["start", key, launch]   ["stop", key, grace, signal, will_rerun]       from the startd
    ["started", key, pid]   ["ended", key, cause, exit_code, signal, reason, *hold_codes]  to it

Times are seconds on `time.monotonic`, which the processes of a host share.
"""
