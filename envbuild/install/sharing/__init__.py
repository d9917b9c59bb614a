"""Sharing files between environments, and keeping packages' scripts from editing shared ones."""
