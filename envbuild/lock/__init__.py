"""Locks: what they hold, their files, and the questions that are asked of them."""
