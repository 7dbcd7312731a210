"""Each command's options, defined once for Python and for the command line."""
