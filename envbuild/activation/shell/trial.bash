# What only `create` asks. It is in no environment's capture.bash.

_eb_sum_files() {
  local PATH=/usr/bin:/bin
  find "$1/" -name __pycache__ -prune -o -printf '%p %s %T@\n' | cksum
}

# As run_hooks, but it also names each script that writes into the prefix in a way that
# _eb_skip_writing does not stop, as a value of _eb_writer.
find_writers() {
  local _eb_sum=$(_eb_sum_files "$1")
  _eb_run_hook() {
    local _eb_sum_before=$_eb_sum
    _eb_source "$1"
    _eb_sum=$(_eb_sum_files "$_eb_prefix")
    [ "$_eb_sum" = "$_eb_sum_before" ] || _eb_print set _eb_writer "${1##*/}" >&3
  }
  _eb_skip_writing "$1"
  run_hooks "$@"
}

# As capture_hooks, but it fails where the prefix cannot be made read-only.
run_hooks_read_only() {
  _eb_protect "$1" || return
  _eb_skip_writing "$1"
  run_hooks "$@"
}

# Prints each component's directory. Arguments: the components, then the roots.
locate_oneapi() {
  local found
  _eb_prepare
  _eb_find_oneapi "$@"
  for found in "${_eb_found[@]}"; do _eb_print set "${found%%=*}" "${found#*=}"; done >&3
}
