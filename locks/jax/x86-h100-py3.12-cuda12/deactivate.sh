# Written by envbuild, format 1. Source this file; do not edit it.
# Only bash tells a script its own path. Other shells hold the file open.
_envbuild_here=$(exec /bin/sh -c 'for link in "$0" /proc/$PPID/fd/*; do file=$(PATH=/usr/bin:/bin readlink -f -- "$link")
  case $link:$file in "$0":?* | *activate.*sh) here=${file%/*}; [ -f "$here/engine.sh" ] && break ;; esac; here=
done; : "${here:?engine.sh is not beside this script}"; printf %s "$here"' "${BASH_SOURCE-}") || return 1
. "$_envbuild_here/engine.sh"
_envbuild undo

_envbuild end
# checksum: b3d4e12bd969b32f9b06115a8c253957
