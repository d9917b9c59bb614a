# As leave_module, for a modulefile to call when the module system cannot unload another.
leave_lost_module() {
  local LMOD_CMD= MODULES_CMD=
  leave_module
}

# Runs the command $2 inside the mount of the squashfs generation $1, and says so if that works.
in_mount() {
  local enter=("$1/.envbuild/enter")
  [ -e "$enter" ] || enter=() # It lies only outside the mount.
  "${enter[@]}" "$BASH" --norc -p -c ". \"\$0/.envbuild/capture.bash\"; $2" "$1" 2>/dev/null &&
    _eb_print set _ENVBUILD_MOUNTED 1
}
