"""Uses each command and method in the released workspace, and describes what comes back.

The release took this tour to make the record, and the tests take it again.
"""

import inspect
from pathlib import Path

import envbuild

WORD_FIELDS = ("status", "kind", "manager", "attention", "outcome", "format")
OLD, NEW = "locks/portable/cpu-nodes-py3.11-cpu", "locks/tools/linux-64-py3.11-cpu"


def json_keys(sandbox):
    """Each command's keys, as paths with the type of their value."""
    sandbox.write("environment.yml", "name: ours\nprefix: /srv/ours\ndependencies: [alpha]\n")
    lines = [
        "list",
        "lock tools --check",
        "create tools --offline --channels mirror/channels.yaml --prefix fresh",
        "verify tools",
        "run tools -- true",
        "matrix portable --offline --channels mirror/channels.yaml",
        "why tools alpha",
        f"diff {OLD} {NEW}",
        "import environment.yml --offline",
        "probe",
        "mirror tools -o mirror",
        "export tools --format explicit",
        "image tools --format tar -o tools.tar --no-verify --no-pyc --offline "
        "--channels mirror/channels.yaml",
        "job tools -- true",
        "rollback tools",
        "gc --dry-run --keep 0",
        "completion bash",
    ]
    documents = {line.split()[0]: sandbox.json(*line.split()) for line in lines}
    # The other keys of this host's entry depend on its hardware.
    documents["probe"]["target"] = {k: documents["probe"]["target"][k] for k in ("arch", "glibc")}
    documents["a failed check"] = sandbox.json("lock", "base", "--check", "--arch=x86_64", code=1)
    sandbox.write("recipes/broken.yaml", "colour: red\n")
    documents["a bad file"] = sandbox.json("lock", "broken", code=2)
    return {name: sorted(set(_keys(document))) for name, document in documents.items()}


def _keys(value, path=""):
    yield path
    if value is not None:
        yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(item, f"{path}.{key}")
    elif isinstance(value, list) and path not in (".notices", ".warnings"):
        for item in value:
            yield from _keys(item, f"{path}[]")


def api_results(site):
    site = Path(site)
    channels, cache = site / "mirror/channels.yaml", site.with_name("cache")
    (site / "environment.yml").write_text("prefix: /srv/ours\ndependencies: [alpha]\n")
    space = envbuild.Workspace(
        site, channels=channels, root=site / "envs", cache=cache, offline=True
    )
    results = {
        "recipes": space.recipes(),
        "lock": [
            *space.lock("tools", check=True),
            *space.lock("tools"),
            *space.lock("portable", arch="x86_64"),
        ],
        "create": [space.create("tools"), space.create("tools", prefix=site / "fresh")],
        "verify": space.verify("tools"),
        "run": space.run("tools", ["true"]),
        "command": space.command("tools", ["true"]),
        "matrix": space.matrix("portable"),
        "why": space.why("tools", "alpha"),
        "diff": space.diff(OLD, NEW),
        "import_file": space.import_file("environment.yml", name="ours"),
        "probe": space.probe(),
        "mirror": space.mirror("tools", output=site / "mirror"),
        "export": space.export("tools", format="explicit"),
        "image": space.image("tools", format="tar", output=site / "tools.tar", verify=False),
        "job": space.job("tools", ["true"]),
        "rollback": space.rollback("tools"),
        "gc": space.gc(dry_run=True),
    }
    results["create"].append(space.create("tools"))
    (site / "recipes/portable.yaml").write_text("channels: [main]\ndependencies: [beta]\n")
    (site / "recipes/broken.yaml").write_text("colour: red\n")
    checking = {"check": True, "target": "cpu-nodes"}
    results["a failed check"] = _error(lambda: space.lock("portable", "base", **checking)).result
    results["a bad file"] = _error(lambda: space.lock("broken")).place
    return results


def _error(call):
    try:
        call()
    except envbuild.EnvbuildError as error:
        return error
    raise AssertionError("the call did not fail")


def _values(value, path):
    yield path, value
    if hasattr(value, "_fields"):
        for field, item in zip(value._fields, value, strict=True):
            yield from _values(item, f"{path}.{field}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _values(item, f"{path}[]")


def result_fields(results):
    values = (pair for name, result in results.items() for pair in _values(result, name))
    return {path: list(value._fields) for path, value in values if hasattr(value, "_fields")}


def result_words(results):
    """The values of each field that takes one of a few words, such as a status."""
    words = {}
    for name, result in results.items():
        for path, value in _values(result, name):
            if path.rpartition(".")[2] in WORD_FIELDS and value is not None:
                words.setdefault(path, set()).add(value)
    return {path: sorted(values) for path, values in words.items()}


def signatures():
    """Each public method's parameters, as name, kind and default."""
    return {
        f"{owner.__name__}.{name}": [
            [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(method).parameters.values()
        ]
        for owner in (envbuild.Workspace, envbuild.Reporter, envbuild.EnvbuildError)
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if name == "__init__" or not name.startswith("_")
    }


def exit_codes():
    exported = {name: getattr(envbuild, name) for name in envbuild.__all__}
    return {
        name: value.exit_code
        for name, value in exported.items()
        if isinstance(value, type) and issubclass(value, envbuild.EnvbuildError)
    }
