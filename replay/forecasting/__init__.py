"""When the jobs of a pool will start and finish, from many simulated futures of one moment."""
