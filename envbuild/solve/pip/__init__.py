"""The pip half of a lock."""
