import json

import pytest

from envbuild.model.requirements import logical_lines


def with_pip(*lines):
    return json.dumps({"dependencies": ["python", {"pip": lines}]}, indent=1)


def test_paths_follow_the_file_and_options_are_kept(bring, sandbox):
    sandbox.write("app/more.txt", "gamma==1 \\\n  --hash=sha256:ab\n-r deep/most.txt\n")
    sandbox.write("app/deep/most.txt", "delta @ ./delta-1.0.tar.gz\n-e .\n-r ../more.txt\n")
    sandbox.write("app/limits.txt", "alpha<2\n")
    lines = ["-r file:more.txt", "-f './my wheels'", "--pre", "alpha", "-c limits.txt"]
    result = bring(with_pip(*lines), "app/environment.yml")
    assert result.pip == [
        "gamma==1  --hash=sha256:ab",
        "delta @ ./app/deep/delta-1.0.tar.gz",
        "--find-links ./app/my wheels",
        "--pre",
        "alpha",
        "--constraint alpha<2",
    ]
    assert str(sandbox.workspace) not in result.text
    assert "most.txt:2: the directory" in result.said("-e .")
    assert "includes itself" in result.said("../more.txt")


def test_a_path_outside_the_workspace_becomes_absolute(bring, sandbox):
    result = bring(with_pip("-f wheels"), "../elsewhere/environment.yml")
    assert result.pip == [f"--find-links {sandbox.path}/elsewhere/wheels"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-r absent.txt", "there is no file"),
        ("-r https://example.org/more.txt", "downloads nothing"),
        ("-e ./source", "the directory"),
        ("-e file:///build/source", "the directory"),
        ("git+https://{HOST}/a.git", "placeholder"),
        ("--no-build-isolation", "cannot be locked"),
        ("alpha=1.0", "not a pip requirement"),
    ],
)
def test_a_line_that_cannot_be_locked_is_reported_with_its_place(bring, line, cause):
    result = bring(with_pip(line, "beta"))
    assert result.pip == ["beta"]
    assert result.outcomes(line) == ["dropped"]
    assert cause in result.said(line)
    assert "environment.yml:6" in result.said(line)


def test_sections_join_in_order_and_options_get_their_own_lines(bring):
    result = bring("""\
        dependencies:
          - pip: [alpha==1+cu111 -f https://example.org/w.html, beta]
          - pip: [beta, "gamma --no-deps"]
        """)
    assert result.pip == [
        "alpha==1+cu111",
        "--find-links https://example.org/w.html",
        "beta",
        "gamma",
    ]
    assert result.outcomes("--no-deps") == ["dropped"]


def test_a_frozen_conda_package_is_named_without_its_build_directory(bring):
    result = bring("six @ file:///tmp/absent/six_1644875935023/work\nalpha==1\n", "frozen.txt")
    assert result.pip == ["six", "alpha==1"]


def test_a_dead_name_gives_way_to_its_successor(bring):
    assert bring(with_pip("sklearn==0.0")).pip == ["scikit-learn"]
    assert bring(with_pip("sklearn", "scikit_learn==1.0")).pip == ["scikit_learn==1.0"]


def test_a_pip_pin_over_condas_is_pointed_out(bring):
    result = bring("dependencies: [numpy-base=1.21.5, six=1.15.0, pip: [numpy==1.19, six==1.15.0]]")
    assert "numpy-base=1.21.5" in result.said("numpy==1.19")
    assert not result.said("six")


def test_a_continued_line_is_joined_as_pip_joins_it():
    text = "a==1.\\\n0\nb==1 \\\n    --hash=x\nc\\\n  ==2\n"
    lines = [line.text for line in logical_lines(text, "r.txt")]
    assert lines == ["a==1.0", "b==1  --hash=x", "c ==2"]
