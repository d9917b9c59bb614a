# Sources other people's scripts, and prints what they changed. It needs bash 4.2.
# Each step is two lines: "=VALUE", then "ACTION NAME".
# The names start with _eb_ because the sourced scripts share this shell.

_eb_texts=

_eb_print() {
  printf '=%s\n%s %s\n' "${3//$'\n'/$'\002'}" "$1" "$2"
}

# A script must see whoever activates, also in a recording or in a user namespace.
_eb_stand_in_for_id() {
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
  local _eb_script=$1 _eb_text _eb_status=0
  IFS= read -rd '' _eb_text <"$_eb_script"
  _eb_texts+=$_eb_text$'\n'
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
  local old=${_eb_before[$1]-} new=${2-} first= last= paths='^(:|/[^/:][^:]*)+$'
  [ $# = 2 ] || { _eb_print unset "$1" ''; return; }
  if [ -z "$old" ]; then
    first=$new
  elif [[ :$new: == *:"$old":* ]]; then
    first=:$new: last=${first#*:"$old":} first=${first%%:"$old":*}
  fi
  if [[ -n ${first//:/}${last//:/} && ($1 == *PATH || $1 == *_DIRS || ($new == *:* && $first:$last =~ $paths)) ]]; then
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
