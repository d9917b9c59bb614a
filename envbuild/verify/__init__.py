"""Checks that an installed environment matches its lock and will work on its target."""
