"""Users' files as frozen values: recipes, channels, targets and the Open-CE release table."""
