# oneAPI's scripts are sourced in an emptied environment, so one recording serves every user.

_eb_inherited=/envbuild-inherited
_eb_lists='PATH LD_LIBRARY_PATH LIBRARY_PATH LD_RUN_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
  PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH CLASSPATH NLSPATH FI_PROVIDER_PATH'

_eb_empty_environment() {
  local name
  for name in $(compgen -e); do
    case $name in HOME | USER | LOGNAME | PWD) ;; *) unset "$name" 2>/dev/null ;; esac
  done
  # The mark shows whether a script adds before or after what the user has.
  for name in $_eb_lists; do export "$name=$_eb_inherited"; done
  PATH=$_eb_inherited:/usr/bin:/bin
  _eb_stand_in_for_id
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

# Prints the newest of the directories $1/$2 and $1/$2.* that has the file $3.
_eb_newest() {
  local folder
  for folder in "$1/$2" "$1/$2".*; do [ -f "$folder/$3" ] && printf '%s\n' "$folder"; done | sort -rV | head -n 1
}

# Arguments: a component's directory, and the versions that will do, joined by commas.
_eb_component() {
  local version folder
  for version in ${2//,/ }; do
    folder=$(_eb_newest "$1" "$version" env/vars.sh)
    [ -n "$folder" ] && cd -P "$folder" && pwd && return
  done
}

# Arguments: a directory, and components as NAME=VARIABLE or NAME=VARIABLE=VERSIONS.
# Sets _eb_here to those that it has, as NAME=DIR.
_eb_look_in() {
  local folder=$1 wanted name variable versions found
  shift
  _eb_here=()
  for wanted; do
    IFS== read -r name variable versions <<<"$wanted"
    if [ ! -f "$folder/oneapi-vars.sh" ]; then
      found=$(_eb_component "$folder/$name" "${versions:-latest}") && [ -n "$found" ] && _eb_here+=("$name=$found")
    elif found=$(cd -P "$folder" && pwd) && [[ -n $versions && ${found##*/}. != "${versions%%,*}".* ]]; then
      continue
    elif [ -f "$folder/etc/$name/vars.sh" ] ||
      (_eb_source "$folder/oneapi-vars.sh" && compgen -e | grep -qx "$variable") >/dev/null 2>&1 4>&1; then
      _eb_here+=("$name=$found")
    fi
  done
}

# Prints the installations in the root $1. For a version ($2), the unified ones are the surer.
_eb_installations() {
  local folder
  [ -n "$2" ] || printf '%s\n' "$1"
  for folder in "$1"/*/oneapi-vars.sh; do [ -f "$folder" ] && printf '%s\n' "${folder%/*}"; done | sort -rV
  [ -z "$2" ] || printf '%s\n' "$1"
}

# Arguments: the components, then the roots. Chooses the first installation that has the most.
_eb_find_oneapi() {
  local wanted=$1 root folder pinned=
  shift
  [[ ${wanted%% *} == *=*=* ]] && pinned=y
  _eb_found=() _eb_root=
  for root; do
    [ -d "$root" ] || continue
    while IFS= read -r folder; do
      _eb_look_in "$folder" $wanted
      if [ ${#_eb_here[@]} -gt ${#_eb_found[@]} ]; then _eb_found=("${_eb_here[@]}") _eb_root=$folder; fi
      [ ${#_eb_found[@]} = "$(set -- $wanted && echo $#)" ] && break 2
    done < <(_eb_installations "$root" "$pinned")
  done
  _eb_add_umf
}

# From 2025 on, the compiler's SYCL runtime needs umf. The unified script brings it by itself.
_eb_add_umf() {
  local found
  [[ ! -f $_eb_root/oneapi-vars.sh && " ${_eb_found[*]}" != *" umf="* ]] || return 0
  for found in "${_eb_found[@]}"; do
    [[ $found =~ ^compiler=.*/([0-9]{4})[^/]*$ && ${BASH_REMATCH[1]} -ge 2025 ]] || continue
    found=$(_eb_component "$_eb_root/umf" latest)
    if [ -n "$found" ]; then _eb_found+=("umf=$found"); else
      echo "envbuild: oneAPI's umf, which SYCL programs need, not found in: $_eb_root" >&2
    fi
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
    [[ " ${_eb_found[*]}" == *" ${_eb_one%%=*}="* ]] || _eb_missing+=", ${_eb_one%%=*}"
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
