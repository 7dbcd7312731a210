"""Reading the files that labs have, and writing result folders."""
