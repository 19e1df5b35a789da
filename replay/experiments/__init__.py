"""Many runs of the simulator, set side by side: `replay` with its what-ifs and repeats, and `sweep`."""
