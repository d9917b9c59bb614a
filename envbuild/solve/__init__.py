"""From a stack and its channels to a lock."""
