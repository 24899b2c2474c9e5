"""The one place that starts another program."""
