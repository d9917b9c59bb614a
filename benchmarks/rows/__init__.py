"""One file for each subject. Each has `ROWS`, and is found without being listed anywhere."""
