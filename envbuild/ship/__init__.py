"""Taking a lock elsewhere: other formats, mirrors, images and Slurm jobs."""
