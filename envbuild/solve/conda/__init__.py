"""The conda half of a lock."""
