"""Predict what a shell command writes. Whatever is unsure is left for the disk to tell."""
