"""The live state of a run, and the only live caller of the engine."""
