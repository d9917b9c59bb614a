"""Activation: one list of steps, filled by providers and rendered for each shell."""
