"""Plumbing that knows nothing of stacks: files, directory locks, processes, YAML and URLs."""
