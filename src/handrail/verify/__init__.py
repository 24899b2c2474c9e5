"""The clean copy, the test runners and the verdict."""
