"""The lock: its model, its files, and what can be told from it without a channel."""
