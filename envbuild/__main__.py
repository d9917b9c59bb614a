"""`python -m envbuild`."""

from envbuild.cli.main import entry_point

entry_point()
