"""One file a dialect: a few reads and edits, never translation. No I/O."""
