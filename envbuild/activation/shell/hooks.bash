# Packages' activate.d scripts, run in the user's own environment as conda runs them.

# Arguments: an action, a variable, a value. Takes a step here, where only the hooks see it.
_eb_take() {
  case $1 in
    set) export "$2=$3" ;;
    default) export "$2=${!2:-$3}" ;;
    prepend) export "$2=$3${!2:+:${!2}}" ;;
    append) export "$2=${!2:+${!2}:}$3" ;;
  esac
}

# The caller defines this anew, with a call of _eb_take for each of the recipe's variables.
recipe_variables() { :; }

_eb_print_hook_change() {
  case $1 in HOST | MANPATH | CONDA_PREFIX | CONDA_BACKUP_* | SETVARS_*) return ;; esac
  [[ " $_eb_settled " == *" $1 "* ]] && return
  if [[ $1 != *_NUM_THREADS ]]; then _eb_print_change "$@"; elif [ $# = 2 ]; then _eb_print default "$@"; fi
}

# Only a prefix's owner could damage it. For them, the whole command runs again where the prefix
# is read-only. Returns 1 where the kernel does not allow that.
_eb_protect() {
  if [ -n "${_EB_PROTECTING-}" ]; then
    /bin/mount -n -o rbind,ro "$1" "$1" && [ ! -w "$1" ] || exit 1
    exec 2>&5 5>&-
  elif [[ -d $1/.envbuild && -w $1 ]]; then
    /usr/bin/env _EB_PROTECTING=1 "UID=$UID" "EUID=$EUID" /usr/bin/unshare -rm \
      "$BASH" --norc -p -c "$BASH_EXECUTION_STRING" 5>&2 2>/dev/null
    case $? in 0) exit 0 ;; 3) exit 3 ;; *) return 1 ;; esac
  fi
}

# Hooks such as nvcc's make links in the prefix each time. They pass for done, which spares users
# the errors, and protects the prefix where it cannot be mounted read-only.
_eb_skip_writing() {
  local program
  _eb_spared=$1
  for program in ln cp install touch chmod mkdir rmdir rm mv; do
    eval "$program() { [[ \${!#}/ == \"\$_eb_spared\"/* ]] || command $program \"\$@\"; }"
  done
}

_eb_run_hook() { _eb_source "$1"; }

# Arguments: the prefix, the variables that the recipe settles, then the scripts.
run_hooks() {
  local _eb_prefix=$1 _eb_settled=$2 _eb_hook
  shift 2
  exec 3>&1 4>&2 >&2
  _eb_stand_in_for_id
  [[ :$PATH: == *:"$_eb_prefix/bin":* ]] || PATH=$_eb_prefix/bin:$PATH
  [[ :$PATH: == *:/usr/bin:* ]] || PATH+=:/usr/bin:/bin
  export CONDA_PREFIX=$_eb_prefix PATH
  recipe_variables
  _eb_remember
  # conda ignores a hook's status too.
  for _eb_hook; do _eb_run_hook "$_eb_hook"; done
  _eb_for_each_change _eb_print_hook_change >&3
  return 0
}

# The same, for scripts that print steps of their own to descriptor 6.
try_hooks() { run_hooks "$@" 6>&1; }

_eb_sum_files() {
  local PATH=/usr/bin:/bin
  find "$1/" -name __pycache__ -prune -o -printf '%p %s %T@\n' | cksum
}

# As run_hooks, but it also names each script that writes into the prefix, as a value of _eb_writer.
find_writers() {
  local _eb_sum=$(_eb_sum_files "$1")
  _eb_run_hook() {
    local _eb_sum_before=$_eb_sum
    _eb_source "$1"
    _eb_sum=$(_eb_sum_files "$_eb_prefix")
    [ "$_eb_sum" = "$_eb_sum_before" ] || _eb_print set _eb_writer "${1##*/}" >&3
  }
  run_hooks "$@"
}

_eb_list_hooks() {
  local LC_ALL=C
  _eb_all=("$1"/etc/conda/activate.d/*.sh)
}

# Arguments: the prefix, the variables that the recipe settles, and the hooks that write into it.
capture_hooks() {
  local _eb_all _eb_hook _eb_hooks=() _eb_unsafe=
  _eb_list_hooks "$1"
  [ -e "${_eb_all[0]}" ] || [ ${#_eb_all[@]} != 1 ] || return 0
  _eb_protect "$1" || _eb_unsafe=${3-}
  [ ! -d "$1/.envbuild" ] || _eb_skip_writing "$1"
  for _eb_hook in "${_eb_all[@]}"; do
    if [ -f "$1/.envbuild/hooks/${_eb_hook##*/}" ]; then
      _eb_hooks+=("$1/.envbuild/hooks/${_eb_hook##*/}")
    elif [[ /$_eb_unsafe/ == */"${_eb_hook##*/}"/* ]]; then
      echo "envbuild: $_eb_hook is left out: it would write into the environment" >&2
    elif [ -f "$_eb_hook" ]; then
      _eb_hooks+=("$_eb_hook")
    fi
  done
  run_hooks "$1" "${2-}" "${_eb_hooks[@]}"
}

# Arguments: the prefix, and the variables that the recipe settles. Reads conda's env_vars.d.
declared_variables() {
  local file text name value pair='"([A-Za-z_][A-Za-z0-9_]*)"[[:space:]]*:[[:space:]]*"((\\.|[^"\\])*)"(.*)'
  for file in "$1"/etc/conda/env_vars.d/*.json; do
    [ -f "$file" ] && text=$(<"$file") || continue
    while [[ $text =~ $pair ]]; do
      name=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]//\\\"/\"} text=${BASH_REMATCH[4]}
      printf -v value %b "${value//\\\//\/}"
      [[ " $2 " == *" $name "* ]] && continue
      if [[ $name == *_NUM_THREADS ]]; then _eb_print default "$name" "$value"; else _eb_print set "$name" "$value"; fi
    done
  done
}
