"""One file a command: read the inputs, run the engines, gather the findings."""
