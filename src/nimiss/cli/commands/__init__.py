"""Each command's signature. Importing one is light, so that --help is quick."""
