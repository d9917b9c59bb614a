"""What each part of a stack needs in the environment. Each file here declares one `PROVIDER`."""
