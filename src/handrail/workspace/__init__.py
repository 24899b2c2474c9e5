"""The project on disk: paths, checkpoints and undo."""
