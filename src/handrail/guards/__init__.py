"""One rule a file, with its message. No I/O."""
