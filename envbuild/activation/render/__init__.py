"""Steps in the language of each shell and module system."""
