"""The built-in agent and its read-only planner."""
