"""Everything that is downloaded: indexes, packages and their cache."""
