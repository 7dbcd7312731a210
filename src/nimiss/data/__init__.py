"""The plain data that passes between readers, engines and reports."""
