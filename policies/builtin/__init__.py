"""The built-in policies. Those that are a single file use only public names, so that users can copy them."""
