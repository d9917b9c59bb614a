"""Running packages' own scripts in a prefix whose files are hard links to the cache."""
