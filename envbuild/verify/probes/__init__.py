"""Programs that the runtime checks run with the environment's own Python or compiler."""
