# As leave_module, for a modulefile to call when the module system cannot unload another.
leave_lost_module() {
  local LMOD_CMD= MODULES_CMD=
  leave_module
}
