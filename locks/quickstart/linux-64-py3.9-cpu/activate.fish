# Written by envbuild, format 1. Source this file; do not edit it.
# An ENVBUILD_PREFIX that another stack has set gives way to the conda environment.
set -l _envbuild_prefix "$ENVBUILD_PREFIX"
set -l _envbuild_left "$_ENVBUILD_NEW_ENVBUILD_PREFIX"
if test -n "$_ENVBUILD_MODULE$LMOD_FAMILY_ENVBUILD"
    set _envbuild_left $_ENVBUILD_STACK $_envbuild_prefix
end
if test -n "$CONDA_PREFIX"; and contains -- $_envbuild_prefix '' $_envbuild_left[1]
    set _envbuild_prefix "$CONDA_PREFIX"
end
if not test -d "$_envbuild_prefix"
    echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2
    test -z "$_envbuild_prefix"; or echo "envbuild: there is no $_envbuild_prefix" >&2
    exit 1
end
string match -q -- '/*' $_envbuild_prefix; or set _envbuild_prefix "$PWD/$_envbuild_prefix"
set -l _envbuild_script (status filename)

# What activation changed is kept in exported _ENVBUILD_ variables, as deactivate.sh describes.

# Removes an entry from _envbuild_value.
function _envbuild_remove -a separator entry
    set -l pieces (string split -m1 -- "$separator$entry$separator" "$separator$_envbuild_value$separator")
    while set -q pieces[2]
        set pieces (string split -m1 -- "$separator$entry$separator" "$pieces[1]$separator$pieces[2]")
    end
    set pieces (string split -m1 -- $separator $pieces[1])
    set pieces (string split -r -m1 -- $separator $pieces[2])
    set -g _envbuild_value "$pieces[1]"
end

function _envbuild_undo -a _envbuild_name
    set -g _envbuild_value "$$_envbuild_name"
    set -l _envbuild_count 1
    while set -q _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name
        set -l _envbuild_added _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name
        set -l _envbuild_separator ' '
        string match -q -- ':*' "$$_envbuild_added"; and set _envbuild_separator :
        set -l _envbuild_pieces (string split -m1 -- $_envbuild_separator "$$_envbuild_added")
        _envbuild_remove $_envbuild_separator $_envbuild_pieces[2]
        set -eg $_envbuild_added
        set _envbuild_count (math $_envbuild_count + 1)
    end
    set -l _envbuild_old _ENVBUILD_OLD_$_envbuild_name
    set -l _envbuild_new _ENVBUILD_NEW_$_envbuild_name
    set -l _envbuild_private _ENVBUILD_PRIVATE_$_envbuild_name
    if test "x$$_envbuild_name" != "x$$_envbuild_new"
        set -q $_envbuild_name; and set -gx $_envbuild_name $_envbuild_value
    else if not set -q $_envbuild_old
        set -eg $_envbuild_name
    else if set -q $_envbuild_private
        set -gu $_envbuild_name "$$_envbuild_old"
    else
        set -gx $_envbuild_name "$$_envbuild_old"
    end
    set -eg $_envbuild_old
    set -eg $_envbuild_new
    set -eg $_envbuild_private
end

for _envbuild_word in (string split -n ' ' -- "$_ENVBUILD_CHANGED")
    _envbuild_undo $_envbuild_word
end
set -eg _ENVBUILD_CHANGED

function _envbuild_change -a _envbuild_action _envbuild_name _envbuild_entry
    set -g _envbuild_value "$$_envbuild_name"
    switch $_envbuild_action
        case put
            set -gx $_envbuild_name $_envbuild_entry
            return
        case drop
            set -eg $_envbuild_name
            return
        case unset
            set -q $_envbuild_name; or return
        case set
            set _envbuild_value $_envbuild_entry
        case default
            test -n "$_envbuild_value"; and return
            set _envbuild_value $_envbuild_entry
        case '*'
            test -z "$_envbuild_entry"; and return
            set -l _envbuild_separator :
            test $_envbuild_action = flags; and set _envbuild_separator ' '
            _envbuild_remove $_envbuild_separator $_envbuild_entry
            if test "x$_envbuild_value" = "x$$_envbuild_name"
                set -l _envbuild_count 1
                while set -q _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name
                    set _envbuild_count (math $_envbuild_count + 1)
                end
                set -gx _ENVBUILD_ADD{$_envbuild_count}_$_envbuild_name "$_envbuild_separator$_envbuild_entry"
            else if test $_envbuild_action = append
                return
            end
            test -z "$_envbuild_value"; and set _envbuild_separator ''
            if test $_envbuild_action = append
                set _envbuild_value "$_envbuild_value$_envbuild_separator$_envbuild_entry"
            else
                set _envbuild_value "$_envbuild_entry$_envbuild_separator$_envbuild_value"
            end
    end
    set -l _envbuild_names (string split -n ' ' -- "$_ENVBUILD_CHANGED")
    if not contains $_envbuild_name $_envbuild_names
        set -gx _ENVBUILD_CHANGED (string join ' ' $_envbuild_names $_envbuild_name)
        if set -q $_envbuild_name
            set -gx _ENVBUILD_OLD_$_envbuild_name "$$_envbuild_name"
            set -qx $_envbuild_name; or set -gx _ENVBUILD_PRIVATE_$_envbuild_name 1
        end
    end
    if test $_envbuild_action = unset
        set -eg $_envbuild_name
    else
        set -gx $_envbuild_name $_envbuild_value
    end
    set -gx _ENVBUILD_NEW_$_envbuild_name "$$_envbuild_name"
end

# Runs a command of the bash library, and takes the steps that it prints.
function _envbuild_capture -a _envbuild_command
    set -l _envbuild_bash (command -s /bin/bash bash)
    if not set -q _envbuild_bash[1]
        echo "envbuild: there is no bash, so packages' and oneAPI's own scripts are left out" >&2
        return
    end
    set -l _envbuild_lines ($_envbuild_bash[1] --norc -p -c "$_envbuild_library$_envbuild_command")
    while set -q _envbuild_lines[2]
        set -l _envbuild_pieces (string sub -s 2 -- $_envbuild_lines[1] | string split )
        set -l _envbuild_text $_envbuild_pieces[1]
        for _envbuild_word in $_envbuild_pieces[2..]
            set _envbuild_text "$_envbuild_text"\n"$_envbuild_word"
        end
        _envbuild_change (string split ' ' $_envbuild_lines[2]) "$_envbuild_text"
        set -e _envbuild_lines[1..2]
    end
end

set -g _envbuild_library '# Sources other people\'s scripts, and prints what they changed. It needs bash 4.2.
# Each step is two lines: "=VALUE", then "ACTION NAME".
# The names start with _eb_ because the sourced scripts share this shell.

_eb_texts=

_eb_print() {
  printf \'=%s\\n%s %s\\n\' "${3//$\'\\n\'/$\'\\002\'}" "$1" "$2"
}

# A script must see whoever activates, also in a recording or in a user namespace.
_eb_stand_in_for_id() {
  [ -z "${USER-}" ] || whoami() { echo "$USER"; }
  id() {
    case ${USER:+named}$* in
      named-un | named-nu | \'named-u -n\' | \'named-n -u\') echo "$USER" ;;
      -u | named-u) echo "$UID" ;;
      *) command id "$@" ;;
    esac
  }
}

_eb_source() {
  local _eb_script=$1 _eb_text _eb_status=0
  IFS= read -rd \'\' _eb_text <"$_eb_script"
  _eb_texts+=$_eb_text$\'\\n\'
  shift
  trap \'echo "envbuild: $_eb_script ended the shell that sourced it" >&4; exit 3\' EXIT
  . "$_eb_script" </dev/null 3>&- || _eb_status=$?
  trap - EXIT
  set +aefu
  IFS=$\' \\t\\n\'
  return $_eb_status
}

_eb_remember() {
  local _eb_name
  declare -gA _eb_before=()
  for _eb_name in $(compgen -e); do _eb_before[$_eb_name]=${!_eb_name}; done
}

# Calls $1 with each variable that has changed since _eb_remember, and its value if it has one.
_eb_for_each_change() {
  local _eb_name _eb_names=" $(compgen -e) "
  _eb_names=${_eb_names//$\'\\n\'/ }
  for _eb_name in $_eb_names; do
    case $_eb_name in _ | PWD | OLDPWD | SHLVL | IFS | PS[0-4] | BASH* | SHELLOPTS | _eb_*) continue ;; esac
    [[ -n ${_eb_before[$_eb_name]+y} && ${_eb_before[$_eb_name]} == "${!_eb_name}" ]] || "$1" "$_eb_name" "${!_eb_name}"
  done
  for _eb_name in "${!_eb_before[@]}"; do
    [[ $_eb_names == *" $_eb_name "* || $_eb_name == _ ]] || "$1" "$_eb_name"
  done
}

# Arguments: the action, the variable, and entries joined by colons. Empty ones are left out.
_eb_print_entries() {
  local rest=$3:
  while [ -n "$rest" ]; do
    if [ "$1" = append ]; then
      [ -z "${rest%%:*}" ] || _eb_print append "$2" "${rest%%:*}"
      rest=${rest#*:}
    else
      rest=:${rest%:}
      [ -z "${rest##*:}" ] || _eb_print prepend "$2" "${rest##*:}"
      rest=${rest%:*} rest=${rest#:} rest=${rest:+$rest:}
    fi
  done
}

# Arguments: a variable, and its new value. What was only added is printed as entries or flags,
# so that deactivation can take it out of whatever the user has made of the variable by then.
_eb_print_change() {
  local old=${_eb_before[$1]-} new=${2-} first= last= paths=\'^(:|/[^/:][^:]*)+$\'
  [ $# = 2 ] || { _eb_print unset "$1" \'\'; return; }
  if [ -z "$old" ]; then
    first=$new
  elif [[ :$new: == *:"$old":* ]]; then
    first=:$new: last=${first#*:"$old":} first=${first%%:"$old":*}
  fi
  if [[ -n ${first//:/}${last//:/} && ($1 == *PATH || $1 == *_DIRS || ($new == *:* && $first:$last =~ $paths)) ]]; then
    _eb_print_entries prepend "$1" "$first"
    _eb_print_entries append "$1" "$last"
  elif [[ $1 == *FLAGS && -n ${new// /} && (-z $old || "$new " == *[!\\ ]*" $old "*) ]]; then
    if [ -n "$old" ]; then
      last="$new " new=${last%" $old "*} last=${last#"$new "}
      [ "$last" = "$old " ] || _eb_print set "$1" "${last% }"
    fi
    new=${new#"${new%%[! ]*}"}
    _eb_print flags "$1" "${new%"${new##*[! ]}"}"
  else
    _eb_print set "$1" "$new"
  fi
}

# Packages\' activate.d scripts, run in the user\'s own environment as conda runs them.

# Arguments: an action, a variable, a value. Takes a step here, where only the hooks see it.
_eb_take() {
  case $1 in
    set) export "$2=$3" ;;
    default) export "$2=${!2:-$3}" ;;
    prepend) export "$2=$3${!2:+:${!2}}" ;;
    append) export "$2=${!2:+${!2}:}$3" ;;
  esac
}

# The caller defines this anew, with a call of _eb_take for each of the recipe\'s variables.
recipe_variables() { :; }

_eb_print_hook_change() {
  case $1 in HOST | MANPATH | CONDA_PREFIX | CONDA_BACKUP_* | SETVARS_*) return ;; esac
  [[ " $_eb_settled " == *" $1 "* ]] && return
  if [[ $1 != *_NUM_THREADS ]]; then _eb_print_change "$@"; elif [ $# = 2 ]; then _eb_print default "$@"; fi
}

# Only a prefix\'s owner could damage it. For them, the whole command runs again where the prefix
# is read-only. Returns 1 where the kernel does not allow that.
_eb_protect() {
  if [ -n "${_EB_PROTECTING-}" ]; then
    /bin/mount -n -o rbind,ro "$1" "$1" && [ ! -w "$1" ] || exit 1
    exec 2>&5 5>&-
  elif [[ -d $1/.envbuild && -w $1 ]]; then
    /usr/bin/env _EB_PROTECTING=1 "UID=$UID" "EUID=$EUID" /usr/bin/unshare -rm \\
      "$BASH" --norc -p -c "$BASH_EXECUTION_STRING" 5>&2 2>/dev/null
    case $? in 0) exit 0 ;; 3) exit 3 ;; *) return 1 ;; esac
  fi
}

# Hooks such as nvcc\'s make links in the prefix each time. They pass for done, which spares users
# the errors, and protects the prefix where it cannot be mounted read-only.
_eb_skip_writing() {
  local program
  _eb_spared=$1
  for program in ln cp install touch chmod mkdir rmdir rm mv; do
    eval "$program() { [[ \\${!#}/ == \\"\\$_eb_spared\\"/* ]] || command $program \\"\\$@\\"; }"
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
  # conda ignores a hook\'s status too.
  for _eb_hook; do _eb_run_hook "$_eb_hook"; done
  _eb_for_each_change _eb_print_hook_change >&3
  return 0
}

# The same, for scripts that print steps of their own to descriptor 6.
try_hooks() { run_hooks "$@" 6>&1; }

_eb_sum_files() {
  local PATH=/usr/bin:/bin
  find "$1/" -name __pycache__ -prune -o -printf \'%p %s %T@\\n\' | cksum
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

# Arguments: the prefix, and the variables that the recipe settles. Reads conda\'s env_vars.d.
declared_variables() {
  local file text name value pair=\'"([A-Za-z_][A-Za-z0-9_]*)"[[:space:]]*:[[:space:]]*"((\\\\.|[^"\\\\])*)"(.*)\'
  for file in "$1"/etc/conda/env_vars.d/*.json; do
    [ -f "$file" ] && text=$(<"$file") || continue
    while [[ $text =~ $pair ]]; do
      name=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]//\\\\\\"/\\"} text=${BASH_REMATCH[4]}
      printf -v value %b "${value//\\\\\\//\\/}"
      [[ " $2 " == *" $name "* ]] && continue
      if [[ $name == *_NUM_THREADS ]]; then _eb_print default "$name" "$value"; else _eb_print set "$name" "$value"; fi
    done
  done
}

# oneAPI\'s scripts are sourced in an emptied environment, so one recording serves every user.

_eb_inherited=/envbuild-inherited
_eb_lists=\'PATH LD_LIBRARY_PATH LIBRARY_PATH LD_RUN_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
  PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH CLASSPATH NLSPATH FI_PROVIDER_PATH\'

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
    case $entry in \'\' | *$_eb_inherited* | */intelpython*) continue ;; esac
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
  # How a script reads a variable tells a list, and a value that yields to the user\'s.
  local _eb_appends=\'@="?\\$(@"?:|\\{@(:-)?\\}"?:|\\{@:\\+[^}]*\\}?:\\}|\\{@:?-?\\}\\$\\{@:\\+:)\'
  local _eb_prepends=\'@=[^[:space:]]*(:"?\\$\\{?@([^A-Za-z0-9_]|$)|\\$\\{@:\\+:)\'
  local _eb_yields=\'@="?\\$\\{@:?-[^}]|\\$\\{@:?=\'
  for _eb_name in $(compgen -e); do
    _eb_value=${!_eb_name}
    case $_eb_name in
      _ | PWD | OLDPWD | SHLVL | IFS | PS[0-4] | HOME | USER | LOGNAME | HOST | MANPATH) continue ;;
      CONDA_PREFIX | CONDA_BACKUP_* | SETVARS_* | BASH* | SHELLOPTS | _eb_*) continue ;;
    esac
    if [[ $_eb_name == *FLAGS ]]; then
      _eb_value=${_eb_value# } _eb_value=${_eb_value% }
      _eb_print flags "$_eb_name" "$_eb_value"
    elif [[ " ${_eb_lists//$\'\\n\'/} " == *" $_eb_name "* ]]; then
      _eb_print_list "$_eb_name" "$_eb_value"
    elif _eb_written "$_eb_name" "$_eb_appends"; then
      _eb_print_list "$_eb_name" "$_eb_inherited:$_eb_value"
    elif _eb_written "$_eb_name" "$_eb_prepends"; then
      _eb_print_list "$_eb_name" "$_eb_value"
    elif [[ $_eb_value == *$_eb_inherited* || $_eb_value == */intelpython* ]]; then
      continue # A saved copy of one of the lists, or Intel\'s Python.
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
  for folder in "$1/$2" "$1/$2".*; do [ -f "$folder/$3" ] && printf \'%s\\n\' "$folder"; done | sort -rV | head -n 1
}

# Arguments: a component\'s directory, and the versions that will do, joined by commas.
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
  [ -n "$2" ] || printf \'%s\\n\' "$1"
  for folder in "$1"/*/oneapi-vars.sh; do [ -f "$folder" ] && printf \'%s\\n\' "${folder%/*}"; done | sort -rV
  [ -z "$2" ] || printf \'%s\\n\' "$1"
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

# From 2025 on, the compiler\'s SYCL runtime needs umf. The unified script brings it by itself.
_eb_add_umf() {
  local found
  [[ ! -f $_eb_root/oneapi-vars.sh && " ${_eb_found[*]}" != *" umf="* ]] || return 0
  for found in "${_eb_found[@]}"; do
    [[ $found =~ ^compiler=.*/([0-9]{4})[^/]*$ && ${BASH_REMATCH[1]} -ge 2025 ]] || continue
    found=$(_eb_component "$_eb_root/umf" latest)
    if [ -n "$found" ]; then _eb_found+=("umf=$found"); else
      echo "envbuild: oneAPI\'s umf, which SYCL programs need, not found in: $_eb_root" >&2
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
    echo "envbuild: oneAPI\'s ${_eb_missing#, } not found in: ${_eb_places#, }" >&2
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

# What a script has to do with the site\'s module system.

# Runs a command of the module system in this shell.
_eb_module() {
  local _eb_code _eb_program=${LMOD_CMD:-${MODULES_CMD:-$(command -v modulecmd)}}
  [ -n "$_eb_program" ] && _eb_code=$("$_eb_program" bash "$@") && eval "$_eb_code" >&2
}

_eb_print_module_change() {
  # The module is not listed as loaded, since deactivation could not keep that list right.
  case $1 in LOADEDMODULES* | _LMFILES_* | _ModuleTable* | __LMOD* | LMOD_* | __MODULES* | MODULES_* | *_modshare) return ;; esac
  _eb_print_change "$@"
}

# Arguments: "required" or "optional", and a module. Prints what loading it changes.
load_module() {
  _eb_remember
  if _eb_module load "$2" 2>/dev/null; then
    _eb_for_each_change _eb_print_module_change
  elif [ "$1" = required ]; then
    echo "envbuild: this environment needs the site\'s module $2, and \\`module load $2\\` fails here" >&2
  fi
}

# Arguments: a variable, and an entry to take out of it.
_eb_drop_entry() {
  local _eb_value=:${!1-}:
  [[ $_eb_value == *:"$2":* ]] || return 0
  _eb_value=${_eb_value/:"$2":/:} _eb_value=${_eb_value#:}
  if [ -n "$_eb_value" ]; then export "$1=${_eb_value%:}"; else unset "$1"; fi
}

# Gives a variable the value that it had before a module\'s last pushenv, or setenv.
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
    [[ ${!_eb_tcl} != \'&\'* ]] || unset "$_eb_tcl"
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
    printf -v _eb_text %b "${BASH_REMATCH[3]//%/\\\\x}"
    case ${BASH_REMATCH[2]} in
      =) _eb_drop_entry "${BASH_REMATCH[1]}" "$_eb_text" ;;
      -) export "${BASH_REMATCH[1]}=$_eb_text" ;;
      *) _eb_pop "${BASH_REMATCH[1]}" ;;
    esac
  done
}

# Environment Modules would not load a module again while it is listed.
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

# Unloads a stack\'s module. Where no module system answers, as in some jobs, its record is enough.
unload_stack() {
  local _eb_name _eb_loaded=${_ENVBUILD_MODULE:-${LMOD_FAMILY_ENVBUILD-}} _eb_conda=${CONDA_PREFIX-} _eb_own=${ENVBUILD_PREFIX-}
  [ -n "$_eb_loaded" ] || return 0
  [ -z "${LMOD_CMD-}${MODULES_CMD-}" ] || _eb_module unload "$_eb_loaded" 2>/dev/null
  for _eb_name in $(compgen -e _ENVBUILD_MODULE) $(compgen -e LMOD_FAMILY_ENVBUILD); do
    [[ $_eb_name =~ ^_ENVBUILD_MODULE_[0-9a-f]{8}$ ]] && _eb_undo_record "${!_eb_name}" && _eb_unlist "$_eb_loaded"
    unset "$_eb_name"
  done
  # The user\'s conda has taken it over since.
  [[ -z $_eb_conda || $_eb_conda == "$_eb_own" ]] || export CONDA_PREFIX=$_eb_conda
}

_eb_print_for_good() {
  if [ $# = 2 ]; then _eb_print put "$@"; else _eb_print drop "$1" \'\'; fi
}

# Prints that as changes which no deactivation undoes.
leave_module() {
  _eb_remember
  unload_stack
  _eb_for_each_change _eb_print_for_good
}

# The same, for a modulefile to call when the module system cannot unload another.
leave_lost_module() {
  local LMOD_CMD= MODULES_CMD=
  leave_module
}

# Questions about a prefix that only activation can answer.

# Arguments: the prefix.
check_python_path() {
  local folders folder item name own hidden
  IFS=: read -ra folders <<<"$PYTHONPATH"
  for folder in "${folders[@]}"; do
    [[ -n $folder && $folder/ != "$1"/* ]] || continue
    hidden=()
    for item in "$folder"/*.py "$folder"/*.so "$folder"/*/__init__.py; do
      [ -e "$item" ] || continue
      name=${item#"$folder"/} name=${name%%[./]*}
      for own in "$1"/lib/py*/{site-packages/,}"$name"{/__init__.py,.py,.*.so}; do
        [[ -e $own && ! $own -ef $item ]] && hidden+=("$name") && break
      done
    done
    [ ${#hidden[@]} = 0 ] && continue
    printf -v name \'%s, \' "${hidden[@]:0:5}"
    [ ${#hidden[@]} -le 5 ] || name+="and $((${#hidden[@]} - 5)) more"
    echo "envbuild: $folder on PYTHONPATH hides this environment\'s ${name%, }" >&2
  done
}

# Arguments: the prefix, and the path of the script or else the directory of the shell\'s open files.
check_lock() {
  local script lock= url name absent=()
  for script in "$2" "$2"/*; do
    [[ $2 != /proc/* ]] || script=$(readlink "$script")
    [[ $script == */* ]] || script=./$script
    [[ $script == */activate.* && -f ${script%/*}/conda-lock.yml ]] && lock=${script%/*}/conda-lock.yml
  done
  [ -n "$lock" ] || return 0
  while IFS= read -r url; do
    name=${url##*/} name=${name%.conda} name=${name%.tar.bz2}
    printf -v name %b "${name//%/\\\\x}"
    [ -f "$1/conda-meta/$name.json" ] || absent+=("$name")
  done < <(sed -nE \'s/^  url: .*(\\/[^/]*\\.(conda|tar\\.bz2)).?\\r?$/\\1/p\' "$lock")
  [ ${#absent[@]} = 0 ] ||
    echo "envbuild: $1 does not hold this lock: it lacks ${#absent[@]} of its packages, such as ${absent[0]}" >&2
}

# Arguments: the prefix. Names what it holds, so that caches of compiled code are never shared.
name_contents() {
  local sum
  sum=$(printf \'%s\\n\' "$1"/conda-meta/*.json "$1"/lib/py*/site-packages/*.dist-info | PATH=/usr/bin:/bin cksum)
  _eb_print set _ENVBUILD_CONTENTS "${sum// /-}"
}

# Arguments: the prefix. An nvcc that is a script around $CUDA_HOME\'s would call itself.
offer_cuda_home() {
  local start
  IFS= read -rd \'\' -n 4096 start <"$1/bin/nvcc"
  [[ $start == \'#!\'*CUDA_HOME* ]] || _eb_print set CUDA_HOME "$1"
}

# Leaves a usage record: an empty file, whose name is $1 and this host\'s. Others share its directory.
_envbuild_note() {
  _envbuild_entry=
  { read -r _envbuild_entry </proc/sys/kernel/hostname; } 2>/dev/null || :
  _envbuild_entry=$1$_envbuild_entry
  if [ -L "$_envbuild_entry" ]; then return 0; fi
  if [ ! -e "$_envbuild_entry" ] || { [ -f "$_envbuild_entry" ] && [ -O "$_envbuild_entry" ]; }; then
    { true >|"$_envbuild_entry"; } 2>/dev/null || :
  fi
}
'
if not begin; test -z "$_ENVBUILD_MODULE""$LMOD_FAMILY_ENVBUILD"; end
    _envbuild_capture 'leave_module'
end
_envbuild_change set _ENVBUILD_STACK "$_envbuild_prefix"
_envbuild_change set _ENVBUILD_SCRIPT "$_envbuild_script"
_envbuild_capture 'check_lock "${_ENVBUILD_STACK-}" "${_ENVBUILD_SCRIPT-}"'
if begin; contains -- "$CONDA_SHLVL" '' 0; end
    _envbuild_change set CONDA_PREFIX "$_ENVBUILD_STACK"
end
_envbuild_change set PYTHONNOUSERSITE '1'
_envbuild_change unset PYTHONHOME ''
if not begin; test -z "$PYTHONPATH"; end; and begin; test -e '/bin/bash'; end
    _envbuild_capture 'check_python_path "${_ENVBUILD_STACK-}"'
end
_envbuild_change set TBBROOT "$_ENVBUILD_STACK"
_envbuild_change prepend CPATH "$_ENVBUILD_STACK"'/include'
_envbuild_change prepend LIBRARY_PATH "$_ENVBUILD_STACK"'/lib'
_envbuild_change prepend LD_RUN_PATH "$_ENVBUILD_STACK"'/lib'
_envbuild_change prepend PKG_CONFIG_PATH "$_ENVBUILD_STACK"'/lib/pkgconfig'
_envbuild_change prepend CMAKE_PREFIX_PATH "$_ENVBUILD_STACK"
_envbuild_change prepend PATH "$_ENVBUILD_STACK"'/bin'
if begin; test -e "$_ENVBUILD_STACK"'/bin/x86_64-conda-linux-gnu-gcc'; end
    _envbuild_change set CC "$_ENVBUILD_STACK"'/bin/x86_64-conda-linux-gnu-gcc'
end
if begin; test -e "$_ENVBUILD_STACK"'/bin/x86_64-conda-linux-gnu-g++'; end
    _envbuild_change set CXX "$_ENVBUILD_STACK"'/bin/x86_64-conda-linux-gnu-g++'
end
if begin; test -e "$_ENVBUILD_STACK"'/bin/x86_64-conda-linux-gnu-gfortran'; end
    _envbuild_change set FC "$_ENVBUILD_STACK"'/bin/x86_64-conda-linux-gnu-gfortran'
end
if begin; test -e "$_ENVBUILD_STACK"'/etc/conda/env_vars.d'; end
    _envbuild_capture 'declared_variables "${_ENVBUILD_STACK-}" \'\''
end
if begin; test -e "$_ENVBUILD_STACK"'/etc/conda/activate.d'; end
    _envbuild_capture 'capture_hooks "${_ENVBUILD_STACK-}" \'\' \'\''
end
_envbuild_change flags CFLAGS '-I'"$_ENVBUILD_STACK"'/include'
_envbuild_change flags LDFLAGS '-L'"$_ENVBUILD_STACK"'/lib -Wl,-rpath,'"$_ENVBUILD_STACK"'/lib'
_envbuild_change prepend CPATH "$_ENVBUILD_STACK"'/include'
_envbuild_change prepend LIBRARY_PATH "$_ENVBUILD_STACK"'/lib'
_envbuild_change prepend LD_RUN_PATH "$_ENVBUILD_STACK"'/lib'
if begin; test -e "$_ENVBUILD_STACK"'/bin/nvcc'; end
    _envbuild_capture 'offer_cuda_home "${_ENVBUILD_STACK-}"'
end
_envbuild_capture 'name_contents "${_ENVBUILD_STACK-}"'
if begin; test -z "$XDG_CACHE_HOME"; end
    _envbuild_change default TORCH_EXTENSIONS_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/torch_extensions'
    _envbuild_change default TORCHINDUCTOR_CACHE_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/torchinductor'
    _envbuild_change default TRITON_CACHE_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/triton'
    _envbuild_change default CUPY_CACHE_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/cupy'
end
if not begin; test -z "$XDG_CACHE_HOME"; end
    _envbuild_change default TORCH_EXTENSIONS_DIR "$XDG_CACHE_HOME"'/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/torch_extensions'
    _envbuild_change default TORCHINDUCTOR_CACHE_DIR "$XDG_CACHE_HOME"'/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/torchinductor'
    _envbuild_change default TRITON_CACHE_DIR "$XDG_CACHE_HOME"'/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/triton'
    _envbuild_change default CUPY_CACHE_DIR "$XDG_CACHE_HOME"'/envbuild-jit/'"$USER"'/x86_64-'"$_ENVBUILD_CONTENTS"'/cupy'
end

set -e _envbuild_library
set -e _envbuild_value
set -e _envbuild_word
functions -e _envbuild_remove _envbuild_undo _envbuild_change _envbuild_capture
true
# checksum: 16a101433321133fbeb5d87ad81c3e55
