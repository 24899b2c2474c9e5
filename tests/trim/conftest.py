from tests.gateway.conftest import gateway, scripted, send, stack  # noqa: F401
