"""Building wheels from source, once for all that shapes them."""
