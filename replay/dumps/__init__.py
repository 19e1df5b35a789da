"""One cycle over the output of `condor_status` and `condor_q`."""
