"""With no `checks`, what a recipe names is proven to load before it is published."""

import subprocess
from pathlib import Path

import pytest

from envbuild.util import host
from tests.support.channel import source_tree
from tests.support.waiting import eventually
from tests.verify.planted import SITE, Compiler

pytestmark = pytest.mark.thorough
BROKEN = "raise RuntimeError('the real cause')"
ORIGIN = "-Wl,-rpath,$ORIGIN"


class Site:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        for subdir in ("linux-64", "linux-ppc64le", "linux-aarch64"):
            sandbox.channel.records.setdefault(subdir, {})
            sandbox.channel.publish(subdir)
            sandbox.channel.add_python(subdir=subdir)
        sandbox.channel.add("pip", subdir="noarch", noarch="generic")
        self.aim_at()

    def aim_at(self, arch=None, **facts):
        """Choose the target, and return a compiler for it."""
        self.arch = arch or host.arch()
        self.sandbox.targets(nodes={"arch": self.arch, **facts})
        return Compiler(self.arch, self.sandbox.path / f"build-{self.arch}")

    def wheel(self, name, start="", files=None, **more):
        """`start` is the text of its `__init__.py`, and `files` lie beside that."""
        files = {"__init__.py": start} | {
            k: getattr(v, "content", v) for k, v in (files or {}).items()
        }
        files = {f"{name}/{path}": content for path, content in files.items()}
        self.sandbox.index.add(name, files=files | more.pop("beside", {}), **more)

    def create(self, *pip, code=0, **keys):
        self.sandbox.recipe(python="3.11", pip=list(pip), **keys)
        self.sandbox.run("lock", "demo")
        results = self.sandbox.json("create", "demo", "--foreign", code=code)["results"]
        assert code == 0 or not [*self.sandbox.workspace.glob("envs/demo/*/current")]
        return results

    def refusals(self, *pip, **keys):
        """Return the failures of a `create` that must fail, by check."""
        results = self.create(*pip, code=1, **keys)
        return {r["check"]: r for r in reversed(results) if r["status"] == "failed"}

    def remarks(self, *pip, **keys):
        """Return the warnings and skips of a `create` that must succeed."""
        return [r for r in self.create(*pip, **keys) if r["status"] != "passed"]


@pytest.fixture
def site(sandbox):
    return Site(sandbox)


@pytest.fixture(params=["x86_64", "ppc64le"])
def cc(request, site):
    return site.aim_at(request.param)


def test_a_named_wheel_that_does_not_import_is_refused(site):
    site.sandbox.index.add("py-alpha", files={"other.py": BROKEN})
    failure = site.refusals("py-alpha")["imports"]
    assert (failure["owner"], failure["path"]) == ("py-alpha", "other")
    assert "the real cause" in failure["message"]


def test_a_metapackage_stands_for_what_it_depends_on(site):
    site.sandbox.channel.add("alpha-base", depends=["python"], files={f"{SITE}/alpha.py": BROKEN})
    site.sandbox.channel.add("alpha", depends=["alpha-base"], files={})
    assert site.refusals(dependencies=["alpha"])["imports"]["owner"] == "alpha-base"


def test_a_metapackage_with_a_namesake_stands_for_that_alone(site):
    site.sandbox.channel.add("alpha-base", depends=["python"], files={f"{SITE}/alpha.py": ""})
    site.sandbox.channel.add("alpha-old", depends=["python"], files={f"{SITE}/old.py": BROKEN})
    site.sandbox.channel.add("alpha", depends=["alpha-base", "alpha-old"], files={})
    results = site.create(dependencies=["alpha"])
    assert [result["path"] for result in results if result["check"] == "imports"] == ["alpha"]


def test_a_pip_name_that_conda_supplies_is_proven(site):
    files = {f"{SITE}/alpha.py": BROKEN, f"{SITE}/alpha-1.0.dist-info/METADATA": "Name: alpha"}
    site.sandbox.channel.add("py-alpha", depends=["python"], files=files)
    site.sandbox.channel.add("tool", depends=["py-alpha"])
    assert site.refusals("alpha", dependencies=["tool"])["imports"]["path"] == "alpha"


def test_strays_submodules_and_mere_dependencies_do_not_count(site):
    strays = {"tests/__init__.py": BROKEN, "docs/conf.py": BROKEN, "lab/__init__.py": "import x"}
    site.wheel("helper", BROKEN)
    site.wheel("alpha", files={"plugin.py": BROKEN}, beside=strays, requires=["helper"])
    assert site.remarks("alpha") == []


def test_a_helper_in_a_frozen_list_may_lack_an_optional_package(site):
    site.wheel("helper", "import plotting")
    site.wheel("alpha", requires=["helper"])
    assert "plotting" in site.refusals("helper")["imports"]["remedy"]
    assert "imports" in site.refusals("alpha", "helper")
    assert site.remarks("alpha==1.0", "helper==1.0") == []


def test_a_module_that_was_dropped_is_never_optional(site):
    files = {"scripts/__init__.py": "", "scripts/serve.py": "import pkg_resources"}
    scripts = ["serve = alpha.scripts.serve:main", "ok = alpha:main"]
    site.wheel("alpha", "def main(): pass", files, scripts=scripts)
    assert "setuptools<81" in site.refusals("alpha")["imports"]["remedy"]
    waive = [{"check": "imports", "path": "alpha", "reason": "nobody serves"}]
    assert [r["status"] for r in site.remarks("alpha", checks={"waive": waive})] == ["warning"]


def test_a_crash_at_the_end_is_laid_on_its_cause(site):
    files = {"b.py": "import atexit, os; atexit.register(os.abort); main = print"}
    site.wheel("alpha", "main = print", files, scripts=["a = alpha:main", "b = alpha.b:main"])
    assert [r["path"] for r in site.create("alpha", code=1) if r["status"] == "failed"] == ["bin/b"]


def test_a_crash_after_a_warning_about_the_driver_is_no_skip(site):
    warning = "print('libcuda.so.1: cannot open shared object file', flush=True)"
    site.wheel("alpha", f"import os; {warning}; os.abort()")
    assert "SIGABRT" in site.refusals("alpha")["imports"]["message"]


def test_an_import_leaves_the_environment_as_it_was(site):
    writes = "open(__file__, 'a').write('#')", "open(__file__ + '.cache', 'w')"
    site.wheel("alpha", "".join(f"try: {write}\nexcept OSError: pass\n" for write in writes))
    site.create("alpha")
    assert {r["status"] for r in site.sandbox.json("verify", "demo")["results"]} == {"passed"}


def test_an_import_that_cannot_do_without_a_write_may_make_it(site):
    site.wheel("alpha", "import os; os.path.exists(made := __file__ + '.made') or open(made, 'w')")
    site.create("alpha")
    assert (site.sandbox.current() / SITE / "alpha/__init__.py.made").exists()


@pytest.mark.parametrize(
    ("text", "pin"),
    [
        ("raise ValueError('numpy.dtype size changed')", "`numpy<2`"),
        ("raise TypeError('Descriptors cannot be created directly.')", "`protobuf<3.21`"),
        ("import pkg_resources", "`setuptools<81`"),
        ("raise ImportError('No module named imp')", '`python: "3.11"`'),
    ],
)
def test_a_known_cause_gets_the_pin_that_mends_it(site, text, pin):
    site.wheel("alpha", text)
    assert pin in site.refusals("alpha")["imports"]["remedy"]


@pytest.mark.parametrize("text", ["raise SystemExit(0)", "import os; os._exit(0)"])
def test_an_import_that_ends_the_process_has_not_loaded(site, text):
    site.wheel("alpha", text)
    assert "imports" in site.refusals("alpha")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("raise OSError('libcuda.so.1: cannot open shared object file')", "GPU driver"),
        ("import os; os.environ['DISPLAY']", "display"),
        ("raise ImportError('libGL.so.1: cannot open shared object file')", "display"),
    ],
)
def test_the_want_of_a_driver_or_a_display_is_a_skip_that_is_said(site, text, said):
    site.wheel("alpha", text)
    site.wheel("beta")
    (skip,) = site.remarks("alpha", "beta")
    assert (skip["status"], skip["unproven"]) == ("skipped", False)
    assert said in skip["message"]
    assert "skipped: import alpha needs a" in site.sandbox.run("create", "demo", "--rebuild").stdout


def test_one_waiver_lets_a_broken_import_through(site):
    cc = site.aim_at()
    cc.library("libgone.so.1")
    site.wheel("alpha", "from . import _ext", {"_ext.so": cc.extension("_ext", "libgone.so.1")})
    waive = [{"check": "imports", "path": "alpha", "reason": "the nodes have it"}]
    (warning,) = site.remarks("alpha", checks={"waive": waive})
    assert warning["waived"] == "the nodes have it"


def test_a_program_is_loaded_and_not_run(site, tmp_path):
    site.wheel(
        "alpha", f"def main(): open({str(tmp_path / 'ran')!r}, 'w')", scripts=["a = alpha:main"]
    )
    assert "bin/a" in [result["path"] for result in site.create("alpha")]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("text", ["import pkg_resources", "def other(): pass"])
def test_a_program_that_does_not_load_is_refused(site, text):
    files = {"cli.py": text, "ok.py": "def main(): pass"}
    more = {"requires": ["sphinx; extra == 'docs'"], "extras": ["docs"]}
    site.wheel("alpha", files=files, scripts=["a = alpha.ok:main", "b = alpha.cli:main"], **more)
    failure = site.refusals("alpha")["imports"]
    assert (failure["path"], failure["owner"]) == ("bin/b", "alpha")


def test_a_program_may_lack_an_extra_unless_that_was_asked_for(site):
    site.sandbox.index.add("py-web", files={"other.py": ""})
    more = {"requires": ["py-web; extra == 'd'"], "extras": ["d"], "scripts": ["d = alpha.d:main"]}
    site.wheel("alpha", files={"d.py": "import web"}, **more)
    assert site.refusals("alpha[d]")["imports"]["path"] == "bin/d"
    assert site.remarks("alpha") == []


def test_a_function_that_the_locked_library_lacks_is_found(site, cc):
    files = {"libcore.so.1": cc.library("libcore.so.1")}
    needing = {"source": "int answer(void), newer(void);", "calls": "answer(); newer()"}
    files["_ext.so"] = cc.extension("_ext", "libcore.so.1", ORIGIN, **needing)
    site.wheel("alpha", "from . import _ext", files)
    failure = site.refusals("alpha")["symbols"]
    assert "the symbol newer, which" in failure["message"]
    assert "alpha/libcore.so.1 lacks, so `import alpha` fails" in failure["message"]


def test_symbols_that_are_weak_global_or_the_c_librarys_are_not_missed(site, cc):
    source = "int answer(void), getpid(void); __attribute__((weak)) int rare(void);"
    files = {"libcore.so.1": cc.library("libcore.so.1")}
    files["_ext.so"] = cc.extension(
        "_ext", source=source, calls="answer(); getpid(); if (rare) rare()"
    )
    start = "import ctypes; name = __path__[0] + '/libcore.so.1'\n"
    site.wheel("alpha", start + "ctypes.CDLL(name, ctypes.RTLD_GLOBAL)\nfrom . import _ext", files)
    assert {remark["status"] for remark in site.remarks("alpha")} <= {"skipped"}


def test_a_compiled_program_is_judged_by_the_loader(site, cc):
    files = {"lib/libcore.so.1": cc.library("libcore.so.1")}
    options = ["libcore.so.1", "-Wl,-rpath,$ORIGIN/../lib"]
    cc.library("libcore.so.1", source="void newer(void) {}")
    files["bin/tool"] = cc.build("tool", "void newer(void); void _start() { newer(); }", *options)
    site.sandbox.channel.add("tool", subdir="noarch", noarch="generic", files=files)
    assert site.refusals(dependencies=["tool"])["symbols"]["path"] == "bin/tool"


def test_a_library_that_is_nowhere_is_found(site, cc):
    cc.library("libgone.so.1")
    site.wheel("alpha", "from . import _ext", {"_ext.so": cc.extension("_ext", "libgone.so.1")})
    assert "`import alpha` fails" in site.refusals("alpha")["libraries"]["message"]


def add_twins(site, cc):
    """alpha and beta each bring a libshared.so.1, and beta needs what only its own has."""
    for name, functions in (("alpha", ["old"]), ("beta", ["old", "new"])):
        source = "".join(f"void {function}(void) {{}}" for function in functions)
        files = {"libshared.so.1": cc.library("libshared.so.1", source=source)}
        needing = {"source": f"void {functions[-1]}(void);", "calls": f"{functions[-1]}()"}
        files["_ext.so"] = cc.extension("_ext", "libshared.so.1", ORIGIN, **needing)
        site.wheel(name, "from . import _ext", files)


@pytest.mark.parametrize("step", [1, -1])
def test_a_clash_of_libraries_names_the_pair_and_the_order(site, cc, step):
    add_twins(site, cc)
    for name in ("one", "two", "three"):
        site.wheel(name)
    failures = site.refusals(*["one", "alpha", "two", "beta", "three"][::step]).values()
    assert len(failures) == (2 if cc.arch == host.arch() else 1)
    assert all("import alpha, beta" in failure["message"] for failure in failures)


def test_a_clash_is_found_where_a_third_package_hides_it_in_both_orders(site):
    add_twins(site, site.aim_at())
    for name in ("first", "last"):
        site.wheel(name, "import beta", requires=["beta"])
    assert "import alpha, " in site.refusals("first", "alpha", "last")["symbols"]["message"]


def test_a_clash_can_be_waived(site):
    add_twins(site, site.aim_at())
    waive = [{"check": "imports", "path": "alpha,beta", "reason": "never used together"}]
    assert [r["path"] for r in site.remarks("alpha", "beta", checks={"waive": waive})] == [
        "alpha,beta"
    ]


@pytest.mark.parametrize("second_start", ["abort()", ""])
def test_two_runtimes_are_refused_only_if_they_abort(site, second_start):
    cc = site.aim_at()
    source = "char *getenv(const char *); int putenv(char *); void abort(void);"
    calls = f'if (getenv("STARTED")) {{ {second_start}; }} putenv("STARTED=1")'
    for name in ("alpha", "beta"):
        site.wheel(
            name,
            "from . import _omp",
            {"_omp.so": cc.extension("_omp", source=source, calls=calls)},
        )
    if second_start:
        assert (
            "in that order, died of SIGABRT" in site.refusals("alpha", "beta")["imports"]["message"]
        )
    else:
        assert site.remarks("alpha", "beta") == []


def test_a_tool_in_pure_python_may_quarrel_with_a_library(site):
    site.wheel("tool", "def main(): pass", scripts=["tool = tool:main"])
    site.wheel("other")
    site.wheel("alpha", "import sys; assert not {'tool', 'other'} & {*sys.modules}")
    assert "import other, alpha" in site.refusals("other", "alpha")["imports"]["message"]
    assert site.remarks("tool", "alpha") == []


TELLS_ABSENT_FROM_BROKEN = """
try:
    from . import _ext
except ImportError as error:
    if "No module named" not in str(error):
        raise
"""


@pytest.mark.parametrize("start", ["from . import _ext", TELLS_ABSENT_FROM_BROKEN])
def test_an_executable_stack_fails_from_glibc_2_41_on(site, start):
    cc = site.aim_at("ppc64le", glibc="2.41")
    site.wheel("alpha", start, {"_ext.so": cc.extension("_ext", "-Wl,-z,execstack")})
    assert "executable stack" in site.refusals("alpha")["machine"]["message"]
    site.aim_at("ppc64le", glibc="2.39")
    site.create("alpha")


@pytest.mark.parametrize("is_external", [True, False])
def test_a_run_path_that_leads_to_a_stub_driver_is_refused(site, tmp_path, is_external):
    cc = site.aim_at(externals={"cuda": {"prefix": str(tmp_path / "cuda")}})
    stub = cc.library("libcuda.so.1")
    folder = tmp_path / "cuda/lib64/stubs"
    folder.mkdir(parents=True)
    (folder / "libcuda.so.1").write_bytes(stub.content)
    rpath = f"-Wl,-rpath,{folder if is_external else '$ORIGIN/stubs'}"
    files = {"_ext.so": cc.extension("_ext", "libcuda.so.1", rpath), "stubs/libcuda.so.1": stub}
    site.wheel("alpha", "from . import _ext", files)
    (failure,) = site.refusals("alpha", uses=["cuda"]).values()
    assert "the loader takes the stub" in failure["message"]


@pytest.mark.parametrize(
    ("arch", "facts", "status"),
    [
        ("ppc64le", {}, "failed"),
        ("ppc64le", {"page_size": 4096}, "passed"),
        ("aarch64", {}, "warning"),
        ("aarch64", {"page_size": "64K"}, "failed"),
        ("aarch64", {"page_size": 4096}, "passed"),
    ],
)
def test_a_file_must_be_linked_for_the_targets_pages(site, arch, facts, status):
    built = site.aim_at("ppc64le").extension("_ext", "-Wl,-z,max-page-size=4096").content
    if arch == "aarch64":  # Nothing is run, so its header is all that must be ARM's.
        built = built[:18] + bytes([183, 0]) + built[20:]
    site.sandbox.targets(nodes={"arch": arch, **facts})
    site.wheel("alpha", "from . import _ext", {"_ext.so": built})
    results = site.create("alpha", code=int(status == "failed"))
    assert [result["status"] for result in results if result["check"] == "machine"] == [status]


@pytest.mark.parametrize(
    "start", ["", "import ctypes; name = __path__[0] + '/attach.so'; ctypes.CDLL(name)"]
)
def test_a_library_that_is_no_module_counts_only_if_it_is_loaded(site, start):
    cc = site.aim_at()
    cc.library(
        "libc.so.6", f"-Wl,--version-script={write_versions(cc)}", source="void dlerror() {}"
    )
    needing = "void dlerror(void); void attach(void) { dlerror(); }"
    site.wheel("alpha", start, {"attach.so": cc.library("attach.so", "libc.so.6", source=needing)})
    if start:
        assert "GLIBC_2.34" in site.refusals("alpha")["symbols"]["message"]
    else:
        assert site.remarks("alpha") == []


def write_versions(cc):
    (cc.folder / "versions").write_text("GLIBC_2.34 { global: dlerror; };")
    return cc.folder / "versions"


@pytest.mark.parametrize(
    ("arch", "cpu", "glibc", "level", "code"),
    [
        ("x86_64", "haswell", "2.34", "x86-64-v3", 0),
        ("x86_64", "haswell", "2.34", "x86-64-v4", 1),
        ("x86_64", "haswell", "2.28", "x86-64-v3", 1),
        ("ppc64le", "power10", "2.34", "power9", 0),
        ("ppc64le", "power9", "2.34", "power10", 1),
    ],
)
def test_a_library_is_found_by_the_targets_cpu(site, arch, cpu, glibc, level, code):
    cc = site.aim_at(arch, cpu=cpu, glibc=glibc)
    files = {f"lib/glibc-hwcaps/{level}/libfast.so.1": cc.library("libfast.so.1")}
    files["bin/tool"] = cc.program("libfast.so.1", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib")
    site.sandbox.channel.add("tool", subdir="noarch", noarch="generic", files=files)
    site.create(dependencies=["tool"], code=code)


def test_verify_and_publish_apply_the_proof_to_what_was_never_checked(site):
    site.wheel("alpha", BROKEN)
    site.sandbox.recipe(python="3.11", pip=["alpha"])
    site.sandbox.run("lock", "demo")
    assert "the real cause" in site.sandbox.run("sync", "--json", code=1).stdout
    site.sandbox.run("create", "demo", "--no-verify")
    assert "the real cause" in site.sandbox.run("verify", "demo", "--json", code=1).stdout


def test_a_layer_proves_its_own_packages_and_their_peace_with_the_base(site):
    add_twins(site, site.aim_at())
    site.wheel("broken", BROKEN)
    site.wheel("sound", "import alpha")
    site.wheel("waived", BROKEN)
    site.create(
        "alpha", "waived", checks={"waive": [{"check": "imports", "path": "waived", "reason": "x"}]}
    )

    def extend(name, code):
        layer = site.sandbox.home / name
        return site.sandbox.run("extend", "demo", layer, "--pip", name, code=code).stdout

    assert "the real cause" in extend("broken", 1)
    assert "import alpha, beta" in extend("beta", 1)
    extend("sound", 0)


def test_finish_proves_what_the_node_has_built(site):
    site.aim_at(glibc="2.99")  # This host counts as foreign, and can still run the script.
    tree = source_tree("alpha", files={"alpha.py": BROKEN})
    site.sandbox.index.add_sdist("alpha", tree=tree)
    site.create("alpha")
    script = site.sandbox.current() / ".envbuild/finish.sh"
    done = subprocess.run(["sh", script], env=site.sandbox.env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "imports: failed: import alpha" in done.stdout


def test_an_interrupt_ends_every_import(site, tmp_path):
    for name in ("alpha", "beta"):
        note = f"open({str(tmp_path)!r} + f'/{{os.getpid()}}.pid', 'w')"
        site.wheel(name, f"import os, time; {note}; time.sleep(600)")
    site.sandbox.recipe(python="3.11", pip=["alpha", "beta"])
    where = {"cwd": site.sandbox.workspace, "env": site.sandbox.env}
    with subprocess.Popen(site.sandbox.command("create", "demo"), **where) as create:
        eventually(lambda: len([*tmp_path.glob("*.pid")]) == min(2, host.cores()), "imports")
        create.terminate()
    statuses = [Path(f"/proc/{file.stem}/cmdline") for file in tmp_path.glob("*.pid")]
    eventually(
        lambda: not any(file.exists() and file.read_bytes() for file in statuses), "their end"
    )


@pytest.mark.parametrize(
    ("start", "is_certain"),
    [
        ("import importlib\nimportlib.import_module('._ext', __name__)", True),
        ("import sys\nif sys.platform != 'win32': from . import _ext", True),
        ("import sys\nif sys.platform.startswith('win'): from . import _ext", False),
        ("import sys\nif sys.version_info >= (3, 8): from . import _ext", True),
        ("import sys\nif not sys.version_info >= (3, 8): from . import _ext", False),
        ("if __package__ or '.' in __name__: from . import _ext\nelse: import _ext", True),
        ("try: from . import _ext\nexcept AttributeError: pass", True),
        ("try: from . import _ext\nexcept ImportError: sys.exit('no')", True),
        ("try: from . import _ext\nexcept (KeyError, ImportError): pass", False),
        ("with suppress(ImportError): from . import _ext", False),
        ("sys.setdlopenflags(os.RTLD_LAZY)\nfrom . import _ext", False),
    ],
)
def test_a_foreign_host_knows_which_imports_are_certain(site, start, is_certain):
    cc = site.aim_at("ppc64le")
    cc.library("libcuda.so.1", source="void cuInit(void) {}")
    needing = {"source": "void cuInit(void), newer(void);", "calls": "cuInit(); newer()"}
    site.wheel("alpha", start, {"_ext.so": cc.extension("_ext", "libcuda.so.1", **needing)})
    said = [result["message"] for result in site.create("alpha", code=int(is_certain))]
    assert any("needs the symbol newer, which" in message for message in said) == is_certain


@pytest.mark.parametrize(("binding", "code"), [("now", 1), ("lazy", 0)])
def test_a_programs_library_may_lack_a_function_only_if_it_is_bound_lazily(site, cc, binding, code):
    source = "void newer(void); void rare(void) { newer(); }"
    files = {"lib/libcore.so.1": cc.library("libcore.so.1", f"-Wl,-z,{binding}", source=source)}
    options = ["-Wl,--allow-shlib-undefined", "-Wl,-rpath,$ORIGIN/../lib"]
    files["bin/tool"] = cc.program("libcore.so.1", *options)
    site.sandbox.channel.add("tool", subdir="noarch", noarch="generic", files=files)
    site.create(dependencies=["tool"], code=code)
