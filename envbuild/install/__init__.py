"""From a lock to a published environment."""
