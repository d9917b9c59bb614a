"""One module for each command, joining the layers below."""
