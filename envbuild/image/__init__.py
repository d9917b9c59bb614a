"""A lock as an archive or a container image."""
