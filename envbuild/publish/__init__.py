"""Putting finished environments where users find them: generations and module trees."""
