"""Recipes, targets and stacks as frozen values, each key with its reader."""
