# Sources other people's scripts in an emptied environment, and prints what they changed.
# Each step is two lines: "=VALUE", then "ACTION NAME". It needs bash 4.2.
# The names start with _eb_ because the sourced scripts share this shell.

_eb_inherited=/envbuild-inherited
_eb_lists='PATH LD_LIBRARY_PATH LIBRARY_PATH LD_RUN_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
  PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH CLASSPATH NLSPATH FI_PROVIDER_PATH'
_eb_texts=

_eb_print() {
  printf '=%s\n%s %s\n' "${3//$'\n'/$'\002'}" "$1" "$2"
}

_eb_empty_environment() {
  local name
  for name in $(compgen -e); do
    case $name in HOME | USER | LOGNAME | PWD) ;; *) unset "$name" 2>/dev/null ;; esac
  done
  # The mark shows whether a script adds before or after what the user has.
  for name in $_eb_lists; do export "$name=$_eb_inherited"; done
  PATH=$_eb_inherited:/usr/bin:/bin
  if [ -n "${USER-}" ]; then
    whoami() { echo "$USER"; }
    id() { case $* in -un | -nu | '-u -n' | '-n -u') echo "$USER" ;; *) command id "$@" ;; esac; }
  fi
}

_eb_source() {
  local _eb_script=$1 _eb_status=0
  _eb_texts+=$(<"$_eb_script")$'\n'
  shift
  trap 'echo "envbuild: $_eb_script ended the shell that sourced it" >&4; exit 1' EXIT
  . "$_eb_script" </dev/null 3>&- || _eb_status=$?
  trap - EXIT
  set +aefu
  IFS=$' \t\n'
  return $_eb_status
}

# Prints the entries of a list, but for empty and repeated ones, and those that were there.
_eb_print_list() {
  local name=$1 rest=$2: action=prepend seen=$_eb_start_path: entry before=()
  [ "$name" = PATH ] || seen=
  while [ -n "$rest" ]; do
    entry=${rest%%:*} rest=${rest#*:}
    [ "$entry" = $_eb_inherited ] && action=append
    case $entry in '' | *$_eb_inherited* | */intelpython*) continue ;; esac
    [[ :$seen == *:"$entry":* ]] && continue
    seen+=$entry:
    if [ $action = append ]; then _eb_print append "$name" "$entry"; else before=("$entry" "${before[@]}"); fi
  done
  for entry in "${before[@]}"; do _eb_print prepend "$name" "$entry"; done
}

# Whether the sourced scripts match the pattern $2, in which @ stands for the variable $1.
_eb_written() {
  local pattern="(^|[^A-Za-z0-9_])${2//@/$1}"
  [[ $_eb_texts =~ $pattern ]]
}

_eb_print_changes() {
  local _eb_name _eb_value
  # How a script reads a variable tells a list, and a value that yields to the user's.
  local _eb_appends='@="?\$(@"?:|\{@(:-)?\}"?:|\{@:\+[^}]*\}?:\}|\{@:?-?\}\$\{@:\+:)'
  local _eb_prepends='@=[^[:space:]]*(:"?\$\{?@([^A-Za-z0-9_]|$)|\$\{@:\+:)'
  local _eb_yields='@="?\$\{@:?-[^}]|\$\{@:?='
  for _eb_name in $(compgen -e); do
    _eb_value=${!_eb_name}
    case $_eb_name in
      _ | PWD | OLDPWD | SHLVL | IFS | PS[0-4] | HOME | USER | LOGNAME | HOST | MANPATH) continue ;;
      CONDA_PREFIX | CONDA_BACKUP_* | SETVARS_* | BASH* | SHELLOPTS | _eb_*) continue ;;
    esac
    if [[ $_eb_name == *FLAGS ]]; then
      _eb_value=${_eb_value# } _eb_value=${_eb_value% }
      _eb_print flags "$_eb_name" "$_eb_value"
    elif [[ " ${_eb_lists//$'\n'/} " == *" $_eb_name "* ]]; then
      _eb_print_list "$_eb_name" "$_eb_value"
    elif _eb_written "$_eb_name" "$_eb_appends"; then
      _eb_print_list "$_eb_name" "$_eb_inherited:$_eb_value"
    elif _eb_written "$_eb_name" "$_eb_prepends"; then
      _eb_print_list "$_eb_name" "$_eb_value"
    elif [[ $_eb_value == *$_eb_inherited* || $_eb_value == */intelpython* ]]; then
      continue # A saved copy of one of the lists, or Intel's Python.
    elif [[ $_eb_name == *_NUM_THREADS ]] || _eb_written "$_eb_name" "$_eb_yields"; then
      _eb_print default "$_eb_name" "$_eb_value"
    else
      _eb_print set "$_eb_name" "$_eb_value"
    fi
  done >&3
}

# Arguments: the prefix.
capture_hooks() {
  local _eb_hook
  exec 3>&1 4>&2 >&2
  _eb_empty_environment
  export CONDA_PREFIX=$1 PATH=$1/bin:$PATH
  _eb_start_path=$PATH
  for _eb_hook in "$1"/etc/conda/activate.d/*.sh; do
    # conda ignores a hook's status too.
    [ -f "$_eb_hook" ] && _eb_source "$_eb_hook"
  done
  _eb_print_changes
}

# Arguments: a directory, and components as NAME=VARIABLE. Sets _eb_here to those it has, as NAME=DIR.
_eb_look_in() {
  local folder=$1 wanted name
  shift
  _eb_here=()
  for wanted; do
    name=${wanted%=*}
    if [ ! -f "$folder/oneapi-vars.sh" ]; then
      [ -f "$folder/$name/latest/env/vars.sh" ] && _eb_here+=("$name=$(cd -P "$folder/$name/latest" && pwd)")
    elif [ -f "$folder/etc/$name/vars.sh" ] ||
      (_eb_source "$folder/oneapi-vars.sh" && compgen -e | grep -qx "${wanted#*=}") >/dev/null 2>&1 4>&1; then
      _eb_here+=("$name=$(cd -P "$folder" && pwd)")
    fi
  done
}

# Arguments: the components, then the roots. Chooses the first installation that has the most.
_eb_find_oneapi() {
  local wanted=$1 root folder
  shift
  _eb_found=() _eb_root=
  for root; do
    [ -d "$root" ] || continue
    while IFS= read -r folder; do
      _eb_look_in "$folder" $wanted
      if [ ${#_eb_here[@]} -gt ${#_eb_found[@]} ]; then _eb_found=("${_eb_here[@]}") _eb_root=$folder; fi
      [ ${#_eb_found[@]} = "$(set -- $wanted && echo $#)" ] && return
    done < <(
      printf '%s\n' "$root"
      for folder in "$root"/*/oneapi-vars.sh; do [ -f "$folder" ] && printf '%s\n' "${folder%/*}"; done | sort -rV
    )
  done
}

locate_oneapi() {
  local found
  _eb_empty_environment
  _eb_find_oneapi "$@"
  for found in "${_eb_found[@]}"; do _eb_print set "${found%%=*}" "${found#*=}"; done
}

# Arguments: "required" or "optional", the components, then the roots.
capture_oneapi() {
  local _eb_need=$1 _eb_one _eb_scripts=() _eb_missing= _eb_places=
  shift
  exec 3>&1 4>&2 >/dev/null
  _eb_empty_environment
  _eb_start_path=$PATH
  _eb_find_oneapi "$@"
  for _eb_one in $1; do
    [[ " ${_eb_found[*]}" == *" ${_eb_one%=*}="* ]] || _eb_missing+=", ${_eb_one%=*}"
  done
  if [ -n "$_eb_missing" ] && [ "$_eb_need" = required ]; then
    for _eb_one in "${@:2}"; do _eb_places+=${_eb_one:+, $_eb_one}; done
    echo "envbuild: oneAPI's ${_eb_missing#, } not found in: ${_eb_places#, }" >&2
  fi
  [ -n "$_eb_root" ] || return 0
  if [ -f "$_eb_root/oneapi-vars.sh" ]; then
    _eb_scripts=("${_eb_found[0]#*=}/oneapi-vars.sh")
  else
    export ONEAPI_ROOT=$_eb_root
    for _eb_one in "${_eb_found[@]}"; do _eb_scripts+=("${_eb_one#*=}/env/vars.sh"); done
  fi
  for _eb_one in "${_eb_scripts[@]}"; do
    _eb_source "$_eb_one" || echo "envbuild: $_eb_one returned status $?" >&2
  done
  for _eb_one in $(compgen -e CONDA_); do unset "$_eb_one"; done
  _eb_print_changes
}
