"""The command line: arguments in, text or JSON out. Nothing outside it prints or exits.

`main.py` runs one command, which `commands/__init__.py` finds by its name.
"""
