"""`python -m handrail`."""

from handrail.cli.main import main

main()
