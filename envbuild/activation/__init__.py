"""Activation: the steps that a stack takes, and the scripts and modulefiles that take them.

providers.py lists the steps. render.py writes them as `activate.sh`, which shell/engine.sh carries
out. csh, fish and the module systems run that same script, and apply the changes that it prints.
"""
