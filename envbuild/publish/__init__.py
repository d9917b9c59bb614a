"""A root: the directory in which a site keeps its environments, and what it offers users.

    <root>/<recipe>/<variant>/           a deployment: all that was built of one variant
    <root>/<recipe>/<variant>/<digest>   a generation: one installed lock, which never changes
    <root>/<recipe>/<variant>/current    a slot: the link that users get. Testers get `staged`.
    <root>/modulefiles, modules, ...     the module trees, whose files are links into deployments

To publish, a command says which generation is to be in which slot: a `Placement`. `Site.apply`
in `site.py` works out the list of edits that this takes, and makes them in a safe order.
"""
