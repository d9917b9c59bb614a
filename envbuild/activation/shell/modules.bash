# Runs a command of the module system in this shell.
_eb_module() {
  local _eb_code _eb_program=${LMOD_CMD:-${MODULES_CMD:-$(command -v modulecmd)}}
  [ -n "$_eb_program" ] && _eb_code=$("$_eb_program" bash "$@") && eval "$_eb_code" >&2
}

# Takes the entry $2 out of the variable $1.
_eb_drop_entry() {
  local _eb_value=:${!1-}:
  [[ $_eb_value == *:"$2":* ]] || return 0
  _eb_value=${_eb_value/:"$2":/:} _eb_value=${_eb_value#:}
  if [ -n "$_eb_value" ]; then export "$1=${_eb_value%:}"; else unset "$1"; fi
}

# Gives a variable the value that it had before a module's last pushenv, or setenv.
_eb_pop() {
  local _eb_lmod=__LMOD_STACK_$1 _eb_tcl=__MODULES_PUSHENV_$1 _eb_value
  if [[ ${!_eb_lmod-} == *:* ]]; then
    export "$_eb_lmod=${!_eb_lmod#*:}"
    _eb_value=${!_eb_lmod%%:*}
    if [ "$_eb_value" = false ]; then unset "$1"; else export "$1=$(PATH=/usr/bin:/bin base64 -d <<<"$_eb_value")"; fi
    [[ ${!_eb_lmod} == *:* ]] || unset "$_eb_lmod"
  elif [[ ${!_eb_tcl-} == *:* ]]; then
    export "$_eb_tcl=${!_eb_tcl#*:}"
    _eb_value=${!_eb_tcl%%:*}
    export "$1=${_eb_value#*&}"
    [[ ${!_eb_tcl} != '&'* ]] || unset "$_eb_tcl"
  else
    unset "$1" "$_eb_lmod" "$_eb_tcl"
  fi
}

# Undoes the record $1, which module.lua and module.tcl describe.
_eb_undo_record() {
  local _eb_words _eb_at _eb_text
  read -ra _eb_words <<<"$1"
  for ((_eb_at = ${#_eb_words[@]} - 1; _eb_at >= 0; _eb_at--)); do
    [[ ${_eb_words[_eb_at]} =~ ^([A-Za-z0-9_]+)(.?)(.*) ]] || continue
    printf -v _eb_text %b "${BASH_REMATCH[3]//%/\\x}"
    case ${BASH_REMATCH[2]} in
      =) _eb_drop_entry "${BASH_REMATCH[1]}" "$_eb_text" ;;
      -) export "${BASH_REMATCH[1]}=$_eb_text" ;;
      *) _eb_pop "${BASH_REMATCH[1]}" ;;
    esac
  done
}

# Takes the module $1 off the lists. Environment Modules would not load it again while it is listed.
_eb_unlist() {
  local _eb_names _eb_files _eb_at _eb_name _eb_entry
  IFS=: read -ra _eb_names <<<"${LOADEDMODULES-}"
  IFS=: read -ra _eb_files <<<"${_LMFILES_-}"
  for _eb_at in "${!_eb_names[@]}"; do
    [[ ${_eb_names[_eb_at]}/ == "$1"/* ]] || continue
    _eb_drop_entry LOADEDMODULES "${_eb_names[_eb_at]}"
    _eb_drop_entry _LMFILES_ "${_eb_files[_eb_at]}"
  done
  for _eb_name in $(compgen -e __MODULES_LM); do
    IFS=: read -ra _eb_names <<<"${!_eb_name}"
    for _eb_entry in "${_eb_names[@]}"; do [[ $_eb_entry != "$1&"* ]] || _eb_drop_entry "$_eb_name" "$_eb_entry"; done
  done
}

# Unloads a stack's module. Where no module system answers, as in some jobs, its record is enough.
unload_stack() {
  local _eb_name _eb_loaded=${_ENVBUILD_MODULE:-${LMOD_FAMILY_ENVBUILD-}} _eb_conda=${CONDA_PREFIX-} _eb_own=${ENVBUILD_PREFIX-}
  [ -n "$_eb_loaded" ] || return 0
  [ -z "${LMOD_CMD-}${MODULES_CMD-}" ] || _eb_module unload "$_eb_loaded" 2>/dev/null
  for _eb_name in $(compgen -e _ENVBUILD_MODULE) $(compgen -e LMOD_FAMILY_ENVBUILD); do
    [[ $_eb_name =~ ^_ENVBUILD_MODULE_[0-9a-f]{8}$ ]] && _eb_undo_record "${!_eb_name}" && _eb_unlist "$_eb_loaded"
    unset "$_eb_name"
  done
  # The user's conda has taken it over since.
  [[ -z $_eb_conda || $_eb_conda == "$_eb_own" ]] || export CONDA_PREFIX=$_eb_conda
}

_eb_print_for_good() {
  if [ $# = 2 ]; then _eb_print put "$@"; else _eb_print drop "$1" ''; fi
}

# Unloads it, and prints the changes as ones which no deactivation undoes.
leave_module() {
  _eb_remember
  unload_stack
  _eb_for_each_change _eb_print_for_good
}
