# Leaves a usage record, whose name is $1 and this host's. Others share its directory.
# $2 is the shell that is being activated, if that is this one.
_envbuild_note() {
  _envbuild_entry=
  { read -r _envbuild_entry </proc/sys/kernel/hostname; } 2>/dev/null || :
  set -- "$1$_envbuild_entry" "${2:-?}"
  if [ -L "$1" ] || { [ -e "$1" ] && ! { [ -f "$1" ] && [ -O "$1" ]; }; }; then
    # Someone has taken the name. Nobody can take this one.
    { read -r _envbuild_entry </proc/sys/kernel/random/uuid; } 2>/dev/null || return 0
    set -- "$1~$_envbuild_entry" "$2"
  fi
  # With no room for a line, the time of the file still tells of the load.
  { true >>"$1" && echo "$2" >>"$1" || true >|"$1"; } 2>/dev/null || :
}
