# Written by envbuild, format 1. Source this file; do not edit it.
set -l _envbuild_private (set --unexport --names | string match -r '^[A-Z].*') # sh is to see these too.
/usr/bin/env (for _envbuild_name in $_envbuild_private; printf '%s=%s\0' $_envbuild_name "$$_envbuild_name"; end | string split0) \
    _envbuild_private="$_envbuild_private" /bin/sh -c 'for link in "$0" /proc/$PPID/fd/*; do file=$(PATH=/usr/bin:/bin readlink -f -- "$link")
  case $link:$file in "$0":?* | *activate.*sh) here=${file%/*}; [ -f "$here/engine.sh" ] && break ;; esac; here=
done; : "${here:?engine.sh is not beside this script}"; _envbuild_for=fish; . "$here/activate.sh"' (status filename) | source
test $pipestatus[1] = 0
# checksum: 12e04e0e020f73ab74968810447d0659
