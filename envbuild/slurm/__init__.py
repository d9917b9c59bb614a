"""Batch scripts, and Slurm's own commands."""
