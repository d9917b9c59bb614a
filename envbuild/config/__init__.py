"""Finding and joining a workspace's files: recipes, channels and targets."""
