"""The built-in agent and its planner."""
