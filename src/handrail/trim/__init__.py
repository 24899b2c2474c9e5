"""What to shorten in a conversation, and when that pays. No I/O."""
