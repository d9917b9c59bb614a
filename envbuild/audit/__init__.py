"""Known vulnerabilities in a lock, from OSV records."""
