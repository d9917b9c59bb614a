# Written by envbuild, format 1. Source this file; do not edit it.
# What activation changed is kept in exported variables, so that any shell can undo it:
# _ENVBUILD_CHANGED lists the names, and each has _ENVBUILD_OLD_ (if it was set), _ENVBUILD_NEW_,
# and _ENVBUILD_ADD1_, _ENVBUILD_ADD2_... (a separator, then the entry that was added).

# Removes the entry $2 from _envbuild_value, whose separator is $1.
_envbuild_remove() {
  _envbuild_value=$1$_envbuild_value$1
  while :; do
    case $_envbuild_value in
      *"$1$2$1"*) _envbuild_value=${_envbuild_value%%"$1$2$1"*}$1${_envbuild_value#*"$1$2$1"} ;;
      *) break ;;
    esac
  done
  _envbuild_value=${_envbuild_value#"$1"}
  _envbuild_value=${_envbuild_value%"$1"}
}

_envbuild_undo() {
  if [ -n "${ZSH_VERSION-}" ]; then emulate -L zsh; fi
  eval "_envbuild_value=\${$1-} _envbuild_left=\${_ENVBUILD_NEW_$1-} _envbuild_is_set=\${$1+y}"
  _envbuild_count=1
  while eval "_envbuild_entry=\${_ENVBUILD_ADD${_envbuild_count}_$1-}" && [ -n "$_envbuild_entry" ]; do
    case $_envbuild_entry in
      :*) _envbuild_remove : "${_envbuild_entry#?}" ;;
      *) _envbuild_remove ' ' "${_envbuild_entry#?}" ;;
    esac
    unset "_ENVBUILD_ADD${_envbuild_count}_$1"
    _envbuild_count=$((_envbuild_count + 1))
  done
  if eval "[ \"x\${$1-}\" = \"x\$_envbuild_left\" ]"; then
    if eval "[ -z \"\${_ENVBUILD_OLD_$1+y}\" ]"; then
      unset "$1"
    elif eval "[ -n \"\${_ENVBUILD_PRIVATE_$1-}\" ]"; then
      unset "$1"
      eval "$1=\$_ENVBUILD_OLD_$1"
      if [ -n "${ZSH_VERSION-}" ]; then typeset -g +x "$1"; fi
    else
      eval "export $1=\"\$_ENVBUILD_OLD_$1\""
    fi
  elif [ -n "$_envbuild_is_set" ]; then
    eval "$1=\$_envbuild_value"
  fi
  unset "_ENVBUILD_OLD_$1" "_ENVBUILD_NEW_$1" "_ENVBUILD_PRIVATE_$1"
}

_envbuild_rest=${_ENVBUILD_CHANGED-}
while [ -n "$_envbuild_rest" ]; do
  _envbuild_undo "${_envbuild_rest%% *}"
  case $_envbuild_rest in *' '*) _envbuild_rest=${_envbuild_rest#* } ;; *) break ;; esac
done
unset _ENVBUILD_CHANGED


unset -f _envbuild_remove _envbuild_undo
unset _envbuild_count _envbuild_entry _envbuild_is_set _envbuild_left _envbuild_rest _envbuild_value
# checksum: 58c59bf75780ae7ed536fd94f11f469e
