"""Offline copies of the files that locks need."""
