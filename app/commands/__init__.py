"""One module for each command: a thin layer over the function of the same name."""
