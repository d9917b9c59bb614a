"""Facts about Open-CE, frameworks, GPUs, oneAPI, MPI and what nodes provide."""
