"""The door for model calls."""
