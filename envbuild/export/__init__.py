"""A lock in other tools' formats."""
