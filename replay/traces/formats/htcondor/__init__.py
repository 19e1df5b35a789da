"""HTCondor's job histories and event logs."""
