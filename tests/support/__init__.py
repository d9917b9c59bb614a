"""What the tests build for themselves: packages, channels and servers."""
