"""Keeping packages' scripts from editing the files that environments share."""
