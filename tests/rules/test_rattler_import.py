"""Worker threads may be the first to need py-rattler."""

import ast

from tests.support.tools import REPOSITORY

# These never run in a worker thread.
ONE_THREAD = ("importers/", "lock/merge.py")


def late_imports(node, *, in_function=False):
    if isinstance(node, ast.With) and "IMPORTING_RATTLER" in ast.unparse(node.items[0]):
        return
    if in_function and isinstance(node, ast.Import | ast.ImportFrom):
        yield ast.unparse(node)
    inside = in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    for child in ast.iter_child_nodes(node):
        yield from late_imports(child, in_function=inside)


def test_only_one_thread_at_a_time_imports_it():
    source = REPOSITORY / "envbuild"
    unguarded = [
        (name, line)
        for file in source.rglob("*.py")
        if not (name := str(file.relative_to(source))).startswith(ONE_THREAD)
        for line in late_imports(ast.parse(file.read_text()))
        if line.split()[1].partition(".")[0] == "rattler"
    ]
    assert unguarded == []
