"""Text that several commands print on stdout."""
