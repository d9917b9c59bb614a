# The commands that engine.sh runs in a child bash, which must be 4.2 or newer. They print steps
# of two lines each: "=VALUE", then "ACTION NAME". Other people's scripts share this shell, so
# our names start with _eb_.

# Prints a step, unless its value holds the text $_eb_hidden.
_eb_print() {
  [[ -n ${_eb_hidden-} && $3 == *"$_eb_hidden"* ]] ||
    printf '=%s\n%s %s\n' "${3//$'\n'/$'\002'}" "$1" "$2"
}

# Readies this shell for other people's scripts. Steps go to descriptor 3 from here on. A script
# must find the system's programs, and see whoever activates, also in a user namespace.
_eb_prepare() {
  exec 3>&1 4>&2 >&2
  [[ :$PATH: == *:/usr/bin:* ]] || PATH+=:/usr/bin:/bin
  export PATH
  [ -z "${USER-}" ] || whoami() { echo "$USER"; }
  id() {
    case ${USER:+named}$* in
      named-un | named-nu | 'named-u -n' | 'named-n -u') echo "$USER" ;;
      -u | named-u) echo "$UID" ;;
      *) command id "$@" ;;
    esac
  }
}

_eb_source() {
  local _eb_script=$1 _eb_status=0
  shift
  trap 'echo "envbuild: $_eb_script ended the shell that sourced it" >&4; exit 3' EXIT
  . "$_eb_script" </dev/null 3>&- || _eb_status=$?
  trap - EXIT
  set +aefu
  IFS=$' \t\n'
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
  _eb_names=${_eb_names//$'\n'/ }
  for _eb_name in $_eb_names; do
    case $_eb_name in _ | PWD | OLDPWD | SHLVL | IFS | PS[0-4] | BASH* | SHELLOPTS | _eb_*) continue ;; esac
    [[ -n ${_eb_before[$_eb_name]+y} && ${_eb_before[$_eb_name]} == "${!_eb_name}" ]] || "$1" "$_eb_name" "${!_eb_name}"
  done
  for _eb_name in "${!_eb_before[@]}"; do
    [[ $_eb_names == *" $_eb_name "* || $_eb_name == _ ]] || "$1" "$_eb_name" || :
  done
}

# Prints a step with the action $1 for each entry of the list $3, which keeps their order.
_eb_print_entries() {
  local rest=$3 entry
  while [ -n "${rest//:/}" ]; do
    if [ "$1" = append ]; then entry=${rest%%:*} rest=${rest:${#entry}+1}; else entry=${rest##*:} rest=${rest%"$entry"} rest=${rest%:}; fi
    [ -z "$entry" ] || _eb_print "$1" "$2" "$entry"
  done
}

# Prints the change of the variable $1 to $2. What was only added is printed as entries or flags,
# so that deactivation can take it out of whatever the user has made of the variable by then.
_eb_print_change() {
  local old=${_eb_before[$1]-} new=${2-} first= last= paths='^(:|/[^/:][^:]*)+$'
  [ $# = 2 ] || { _eb_print unset "$1" ''; return; }
  if [ -z "$old" ]; then
    first=$new
  elif [[ :$new: == *:"$old":* ]]; then
    first=:$new: last=${first#*:"$old":} first=${first%%:"$old":*}
  fi
  if [[ -n ${first//:/}${last//:/} && $first$last != *://* && ($1 == *PATH || $1 == *_DIRS || ($new == *:* && $first:$last =~ $paths)) ]]; then
    _eb_print_entries prepend "$1" "$first"
    _eb_print_entries append "$1" "$last"
  elif [[ $1 == *FLAGS && -n ${new// /} && (-z $old || "$new " == *[!\ ]*" $old "*) ]]; then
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

# Prints what somebody's script did to a variable, less what the manual says that we leave out.
_eb_print_script_change() {
  case $1 in HOST | MANPATH | CONDA_PREFIX | CONDA_BACKUP_* | SETVARS_*) return ;; esac
  [[ " ${_eb_settled-} " == *" $1 "* ]] && return
  if [[ $1 != *_NUM_THREADS ]]; then _eb_print_change "$@"; elif [ $# = 2 ]; then _eb_print default "$@"; fi
}
