# Written by envbuild, format 1. Source this file; do not edit it.
set _envbuild_program = 'for link in "$0" /proc/$PPID/fd/*; do file=$(PATH=/usr/bin:/bin readlink -f -- "$link")\
  case $link:$file in "$0":?* | *activate.*sh) here=${file%/*}; [ -f "$here/engine.sh" ] && break ;; esac; here=\
done; : "${here:?engine.sh is not beside this script}"; _envbuild_for=csh; . "$here/activate.sh"'
set _envbuild_status = 1 _envbuild_newline = '\
'
alias _envbuild_ask 'exec /bin/sh -c $_envbuild_program:q" && echo set _envbuild_status = 0"'
eval "`_envbuild_ask`"
eval "unalias _envbuild_ask; unset _envbuild_*; ( exit $_envbuild_status )"
# checksum: 438d39be0f100b9cc1822c919af0243c
