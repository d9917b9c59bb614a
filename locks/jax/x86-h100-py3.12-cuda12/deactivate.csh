# Written by envbuild, format 1. Source this file; do not edit it.
set _envbuild_program = 'for link in "$0" /proc/$PPID/fd/*; do file=$(PATH=/usr/bin:/bin readlink -f -- "$link")\
  case $link:$file in "$0":?* | *activate.*sh) here=${file%/*}; [ -f "$here/engine.sh" ] && break ;; esac; here=\
done; : "${here:?engine.sh is not beside this script}"; _envbuild_for=csh; . "$here/deactivate.sh"'
set _envbuild_status = 1 _envbuild_newline = '\
'
alias _envbuild_ask 'exec /bin/sh -c $_envbuild_program:q" && echo set _envbuild_status = 0"'
eval "`_envbuild_ask`"
eval "unalias _envbuild_ask; unset _envbuild_*; ( exit $_envbuild_status )"
# checksum: b61d61aa99d21bd83d1a49427065da33
