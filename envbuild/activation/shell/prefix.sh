# An ENVBUILD_PREFIX that another stack has set gives way to the conda environment.
_envbuild_prefix=${ENVBUILD_PREFIX-} _envbuild_left=${_ENVBUILD_NEW_ENVBUILD_PREFIX-}
if [ -n "${_ENVBUILD_MODULE-}${LMOD_FAMILY_ENVBUILD-}" ]; then _envbuild_left=${_ENVBUILD_STACK:-$_envbuild_prefix}; fi
if [ -z "$_envbuild_prefix" ] || [ "x$_envbuild_prefix" = "x$_envbuild_left" ]; then
  _envbuild_prefix=${CONDA_PREFIX:-$_envbuild_prefix}
fi
if [ ! -d "$_envbuild_prefix" ]; then
  echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2
  if [ -n "$_envbuild_prefix" ]; then printf 'envbuild: there is no %s\n' "$_envbuild_prefix" >&2; fi
  unset _envbuild_prefix _envbuild_left
  return 1
fi
case $_envbuild_prefix in /*) ;; *) _envbuild_prefix=$PWD/$_envbuild_prefix ;; esac
# Only bash tells the path of a script under every option. The others keep the file open.
_envbuild_script=${BASH_SOURCE:-/proc/$$/fd}
