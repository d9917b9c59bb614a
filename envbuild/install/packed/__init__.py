"""An environment as one squashfs image, which is mounted over its own path for each program."""
