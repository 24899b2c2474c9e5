"""From a tool call to its meaning. No I/O."""
