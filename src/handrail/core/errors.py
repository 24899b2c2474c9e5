"""Failures that end a command with one message and no traceback."""


class HandrailError(Exception):
    """Something failed. The message says what, and what to do next."""

    exit_status = 1


class UsageError(HandrailError):
    """The user's input is wrong: a flag, a setting or a file."""

    exit_status = 2
