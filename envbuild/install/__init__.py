"""From a lock to a filled prefix."""
