"""Images as outcomes: one file a format, then selection, masking and staging for all of them."""
