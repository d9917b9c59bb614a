"""Activation, in real shells and module systems."""
