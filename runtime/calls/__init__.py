"""Python functions as jobs: how their arguments, results and errors are stored. Nothing is pickled."""
