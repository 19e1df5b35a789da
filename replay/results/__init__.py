"""What became of each job in a run, and the figures and tables that are made from that."""
