"""`python -m fedmolar`, the same as the command."""

from fedmolar.cli.main import main

main()
