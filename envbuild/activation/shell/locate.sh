for file in "$0" /proc/$PPID/fd/*; do file=$(PATH=/usr/bin:/bin readlink -f -- "$file")
  case $file in *activate.*sh) here=${file%/*}; [ -f "$here/engine.sh" ] && break ;; esac; here=
done; : "${here:?engine.sh is not beside this script}"
