"""A scripted model server, for the demo, the doctor and the tests."""
