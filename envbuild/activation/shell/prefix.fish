# An ENVBUILD_PREFIX that another stack has set gives way to the conda environment.
set -l _envbuild_prefix "$ENVBUILD_PREFIX"
set -l _envbuild_left "$_ENVBUILD_NEW_ENVBUILD_PREFIX"
if test -n "$_ENVBUILD_MODULE$LMOD_FAMILY_ENVBUILD"
    set _envbuild_left $_ENVBUILD_STACK $_envbuild_prefix
end
if test -n "$CONDA_PREFIX"; and contains -- $_envbuild_prefix '' $_envbuild_left[1]
    set _envbuild_prefix "$CONDA_PREFIX"
end
if not test -d "$_envbuild_prefix"
    echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2
    test -z "$_envbuild_prefix"; or echo "envbuild: there is no $_envbuild_prefix" >&2
    exit 1
end
string match -q -- '/*' $_envbuild_prefix; or set _envbuild_prefix "$PWD/$_envbuild_prefix"
set -l _envbuild_script (status filename)
