set _envbuild_prefix = ''
if ( $?CONDA_PREFIX ) then
  set _envbuild_prefix = $CONDA_PREFIX:q
endif
if ( $?ENVBUILD_PREFIX ) then
  if ( x$ENVBUILD_PREFIX:q != x ) set _envbuild_prefix = $ENVBUILD_PREFIX:q
endif
if ( x$_envbuild_prefix:q != x && x$_envbuild_prefix:q !~ x/* ) set _envbuild_prefix = $cwd:q/$_envbuild_prefix:q
if ( x$_envbuild_prefix:q == x || ! -d $_envbuild_prefix:q/. ) then
  unset _envbuild_prefix
  /bin/sh -c 'echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2'
  exit 1
endif
