"""The door for a host's own hooks."""
