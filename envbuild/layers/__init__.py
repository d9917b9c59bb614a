"""Layers: a user's own packages over a published environment, which is never written."""
