"""The fix loop over a scanner's findings."""
