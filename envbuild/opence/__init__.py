"""Open-CE: finding a release on OSU's and MIT's channels, and solving with its frameworks.

The rest of envbuild needs only these:

    choosing.Chooser        picks the source, and the Python and CUDA that a recipe leaves open
    supply.open_supply      gives the solver one source's frameworks
    variants.every_variant  lists the variants that `lock --all` stands for
    releases.releases       lists what the sources hold

What is known of each release with no network is in `knowledge/opence.py`.
"""
