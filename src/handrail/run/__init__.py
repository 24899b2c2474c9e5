"""The main job: one agent, from start to verdict."""
