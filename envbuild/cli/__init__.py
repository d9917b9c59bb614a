"""Arguments in, text or JSON out. Nothing else prints or exits."""
