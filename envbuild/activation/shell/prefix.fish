set -l _envbuild_prefix "$ENVBUILD_PREFIX"
test -n "$_envbuild_prefix"; or set _envbuild_prefix "$CONDA_PREFIX"
if not test -d "$_envbuild_prefix"
    echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2
    exit 1
end
string match -q -- '/*' $_envbuild_prefix; or set _envbuild_prefix "$PWD/$_envbuild_prefix"
