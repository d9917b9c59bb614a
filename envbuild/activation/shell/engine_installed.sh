# Prints a change for a modulefile, as "=VALUE" and "ACTION NAME". A module system keeps count
# of a path's entries, so it adds them itself. It would hand a newline to the shell unquoted.
_envbuild_tell_module() {
  case $1 in
    prepend | append | unset) _envbuild_text=$3 ;;
    *) _envbuild_text=$_envbuild_value; set -- set "$2" ;;
  esac
  _envbuild_replace "$_envbuild_newline" ' '
  printf '=%s\n%s %s\n' "$_envbuild_text" "$1" "$2"
}

# Leaves a usage record, whose name is $1 and this host's. Other users share its directory.
_envbuild_note() {
  _envbuild_entry=
  { read -r _envbuild_entry </proc/sys/kernel/hostname; } 2>/dev/null || :
  set -- "$1$_envbuild_entry" "$$"
  if [ -n "$_envbuild_for" ]; then set -- "$1" '?'; fi # The user's shell is another process.
  if [ -L "$1" ] || { [ -e "$1" ] && ! { [ -f "$1" ] && [ -O "$1" ]; }; }; then
    # Someone has taken the name. Nobody can take this one.
    { read -r _envbuild_entry </proc/sys/kernel/random/uuid; } 2>/dev/null || return 0
    set -- "$1~$_envbuild_entry" "$2"
  fi
  # With no room for a line, the time of the file still tells of the load.
  { true >>"$1" && echo "$2" >>"$1" || true >|"$1"; } 2>/dev/null || :
}
