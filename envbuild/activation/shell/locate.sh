for link in "$0" /proc/$PPID/fd/*; do file=$(PATH=/usr/bin:/bin readlink -f -- "$link")
  case $link:$file in "$0":?* | *activate.*sh) here=${file%/*}; [ -f "$here/engine.sh" ] && break ;; esac; here=
done; : "${here:?engine.sh is not beside this script}"
