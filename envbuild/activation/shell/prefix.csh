# An ENVBUILD_PREFIX that another stack has set gives way to the conda environment.
set _envbuild_prefix = '' _envbuild_left = '' _envbuild_script = /proc/$$/fd
if ( $?ENVBUILD_PREFIX ) then
  set _envbuild_prefix = $ENVBUILD_PREFIX:q
endif
if ( $?_ENVBUILD_NEW_ENVBUILD_PREFIX ) then
  set _envbuild_left = $_ENVBUILD_NEW_ENVBUILD_PREFIX:q
endif
if ( $?_ENVBUILD_MODULE || $?LMOD_FAMILY_ENVBUILD ) then
  set _envbuild_left = $_envbuild_prefix:q
  if ( $?_ENVBUILD_STACK ) then
    set _envbuild_left = $_ENVBUILD_STACK:q
  endif
endif
if ( $?CONDA_PREFIX && ( x$_envbuild_prefix:q == x || x$_envbuild_prefix:q == x$_envbuild_left:q ) ) then
  if ( x$CONDA_PREFIX:q != x ) set _envbuild_prefix = $CONDA_PREFIX:q
endif
if ( x$_envbuild_prefix:q != x && x$_envbuild_prefix:q !~ x/* ) set _envbuild_prefix = $cwd:q/$_envbuild_prefix:q
if ( x$_envbuild_prefix:q == x || ! -d $_envbuild_prefix:q/. ) then
  /bin/sh -c 'echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2'
  /bin/sh -c '[ -z "$1" ] || printf "envbuild: there is no %s\n" "$1" >&2' sh $_envbuild_prefix:q
  unset _envbuild_prefix _envbuild_left _envbuild_script
  exit 1
endif
