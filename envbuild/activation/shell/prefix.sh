_envbuild_prefix=${ENVBUILD_PREFIX:-${CONDA_PREFIX-}}
if [ ! -d "$_envbuild_prefix" ]; then
  unset _envbuild_prefix
  echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2
  return 1
fi
case $_envbuild_prefix in /*) ;; *) _envbuild_prefix=$PWD/$_envbuild_prefix ;; esac
