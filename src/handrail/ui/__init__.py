"""Rendering, for the terminal and the browser."""
