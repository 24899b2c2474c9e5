"""Where things are, and what the user asked for."""
