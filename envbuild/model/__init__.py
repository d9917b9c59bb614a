"""Recipes, targets and stacks as frozen values, and the readers that make them from YAML."""
