# Sets _envbuild_prefix. An ENVBUILD_PREFIX that another stack has set gives way to CONDA_PREFIX.
_envbuild_find_prefix() {
  _envbuild_prefix=${ENVBUILD_PREFIX-} _envbuild_text=${_ENVBUILD_NEW_ENVBUILD_PREFIX-}
  if [ -n "${_ENVBUILD_MODULE-}${LMOD_FAMILY_ENVBUILD-}" ]; then _envbuild_text=${_ENVBUILD_STACK:-$_envbuild_prefix}; fi
  case $_envbuild_prefix in '' | "$_envbuild_text") _envbuild_prefix=${CONDA_PREFIX:-$_envbuild_prefix} ;; esac
  if [ ! -d "$_envbuild_prefix" ]; then
    _envbuild say 'set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed'
    if [ -n "$_envbuild_prefix" ]; then _envbuild say "there is no $_envbuild_prefix"; fi
    _envbuild_end
    return 1
  fi
  case $_envbuild_prefix in /*) ;; *) _envbuild_prefix=$PWD/$_envbuild_prefix ;; esac
}
