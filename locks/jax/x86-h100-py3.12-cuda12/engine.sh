# The machinery of the activation scripts, for POSIX sh, bash and zsh. Each of their lines is
# `_envbuild ACTION ...`. csh, fish and the module systems run the same scripts in a child sh,
# with _envbuild_for set to csh, fish, module or show, and apply the changes that it prints.
#
# What activation changed is kept in exported variables, so that any shell can undo it.
# _ENVBUILD_CHANGED lists the names. Each has _ENVBUILD_NEW_, _ENVBUILD_OLD_ if it was set, and
# _ENVBUILD_ADD1_, _ENVBUILD_ADD2_... with a separator and an entry that was added.

_envbuild_for=${_envbuild_for-} _envbuild_newline='
'

_envbuild() {
  if [ -n "${ZSH_VERSION-}" ]; then emulate -L zsh; fi
  case $_envbuild_for:$1 in
    show:say | show:capture | show:note | show:begin | show:module | module:module) ;;
    *:begin) _envbuild_begin ;;
    *:undo) _envbuild_undo ;;
    *:find-prefix) _envbuild_find_prefix ;;
    *:say) printf 'envbuild: %s\n' "$2" >&2 ;;
    *:capture) _envbuild_capture "$2" ;;
    *:module) _envbuild_capture 'load_module "$@"' "$2" "$3" ;;
    *:note) _envbuild_note "$2" ;;
    *:end) _envbuild_end ;;
    *) _envbuild_change "$1" "$2" "${3-}" ;;
  esac
}

# Leaves the stack that is active. A modulefile has already unloaded its predecessor.
_envbuild_begin() {
  if [ -n "$_envbuild_for" ]; then # This sh makes up a PATH if its caller has none.
    case $(export -p) in *"export PATH="*) ;; *) unset PATH ;; esac
  fi
  _envbuild_undo
  if [ "$_envbuild_for" != module ] && [ -n "${_ENVBUILD_MODULE-}${LMOD_FAMILY_ENVBUILD-}" ]; then
    _envbuild_capture leave_module
  fi
  _envbuild_given=${LD_LIBRARY_PATH-} # What the user has there, as against what the steps add.
}

# Changes the variable $2 by the action $1 and the value $3, and keeps what undoing that needs.
_envbuild_change() {
  eval "_envbuild_value=\${$2-} _envbuild_is_set=\${$2+y}"
  case $1 in
    set) _envbuild_value=$3 ;;
    unset) [ -n "$_envbuild_is_set" ] || return 0; _envbuild_value= ;;
    default) [ -z "$_envbuild_value" ] || _envbuild_is_private "$2" || return 0; : "${_envbuild_value:=$3}" ;;
    flags) _envbuild_add "$@" ' ' || return 0 ;;
    prepend | append) _envbuild_add "$@" : || return 0 ;;
  esac
  case " ${_ENVBUILD_CHANGED-} " in *" $2 "*) ;; *)
    _envbuild_put _ENVBUILD_CHANGED "${_ENVBUILD_CHANGED:+$_ENVBUILD_CHANGED }$2"
    if [ -n "$_envbuild_is_set" ]; then eval "_envbuild_put _ENVBUILD_OLD_$2 \"\$$2\""; fi
    if [ -n "$_envbuild_is_set" ] && _envbuild_is_private "$2"; then _envbuild_put "_ENVBUILD_PRIVATE_$2" 1; fi
  esac
  _envbuild_put "_ENVBUILD_NEW_$2" "$_envbuild_value"
  if [ "$1" = unset ]; then _envbuild_drop "$2"; else _envbuild_put "$2" "$_envbuild_value"; fi
  case $_envbuild_for in module | show) _envbuild_tell_module "$@" ;; esac
}

# Adds the entry $3 to _envbuild_value, whose separator is $4. Fails if there is nothing to do.
_envbuild_add() {
  [ -n "$3" ] || return 1
  _envbuild_text=$_envbuild_value
  _envbuild_remove "$4" "$3"
  if [ "x$_envbuild_value" = "x$_envbuild_text" ]; then
    _envbuild_count=1
    while eval "[ -n \"\${_ENVBUILD_ADD${_envbuild_count}_$2-}\" ]"; do _envbuild_count=$((_envbuild_count + 1)); done
    _envbuild_put "_ENVBUILD_ADD${_envbuild_count}_$2" "$4$3"
  elif [ "$1" = append ]; then
    return 1
  fi
  case $1 in
    append) _envbuild_value=${_envbuild_value:+$_envbuild_value$4}$3 ;;
    *) _envbuild_value=$3${_envbuild_value:+$4$_envbuild_value} ;;
  esac
}

# Removes the entry $2 from _envbuild_value, whose separator is $1.
_envbuild_remove() {
  _envbuild_value=$1$_envbuild_value$1
  while _envbuild_has "$_envbuild_value" "$1$2$1"; do
    _envbuild_value=${_envbuild_value%%"$1$2$1"*}$1${_envbuild_value#*"$1$2$1"}
  done
  _envbuild_value=${_envbuild_value#"$1"}
  _envbuild_value=${_envbuild_value%"$1"}
}

_envbuild_has() { case $1 in *"$2"*) return 0 ;; esac; return 1; }

# Replaces each $1 in _envbuild_text by $2.
_envbuild_replace() {
  set -- "$1" "$2" ''
  while _envbuild_has "$_envbuild_text" "$1"; do
    set -- "$1" "$2" "$3${_envbuild_text%%"$1"*}$2"
    _envbuild_text=${_envbuild_text#*"$1"}
  done
  _envbuild_text=$3$_envbuild_text
}

# Tells whether the variable $1 is known not to be exported. Only bash 4.4, zsh and fish can tell.
_envbuild_is_private() {
  case $_envbuild_for:${ZSH_VERSION:+zsh}${BASH_VERSION-} in
    fish:*) _envbuild_has " ${_envbuild_private-} " " $1 " ;;
    :zsh*) eval "[[ \${(t)$1} != *export* ]]" ;;
    ?*:* | : | :[1-3].* | :4.[0-3].*) return 1 ;;
    *) eval "[[ \${$1@a} != *x* ]]" ;;
  esac
}

_envbuild_undo() {
  _envbuild_rest="${_ENVBUILD_CHANGED-} "
  while [ -n "${_envbuild_rest%% *}" ]; do
    _envbuild_restore "${_envbuild_rest%% *}"
    _envbuild_rest=${_envbuild_rest#* }
  done
  _envbuild_drop _ENVBUILD_CHANGED
}

# Gives the variable $1 its earlier state. If the user has changed it, only our entries go.
_envbuild_restore() {
  eval "_envbuild_value=\${$1-} _envbuild_count=1"
  while eval "_envbuild_entry=\${_ENVBUILD_ADD${_envbuild_count}_$1-}" && [ -n "$_envbuild_entry" ]; do
    case $_envbuild_entry in :*) _envbuild_text=: ;; *) _envbuild_text=' ' ;; esac
    _envbuild_remove "$_envbuild_text" "${_envbuild_entry#?}"
    _envbuild_drop "_ENVBUILD_ADD${_envbuild_count}_$1"
    _envbuild_count=$((_envbuild_count + 1))
  done
  if eval "[ \"x\${$1-}\" != \"x\${_ENVBUILD_NEW_$1-}\" ]"; then
    if eval "[ -n \"\${$1+y}\" ]"; then _envbuild_put "$1" "$_envbuild_value"; fi
  elif eval "[ -n \"\${_ENVBUILD_OLD_$1+y}\" ]"; then
    eval "_envbuild_put $1 \"\$_ENVBUILD_OLD_$1\" \"\${_ENVBUILD_PRIVATE_$1-}\""
  else
    _envbuild_drop "$1"
  fi
  for _envbuild_entry in OLD NEW PRIVATE; do _envbuild_drop "_ENVBUILD_${_envbuild_entry}_$1"; done
}

# Sets the variable $1 to $2, here and in the csh or fish that asked. With $3, it is not exported.
_envbuild_put() {
  if [ -z "${3-}" ] || [ -n "$_envbuild_for" ]; then export "$1=$2"; else
    unset "$1" && eval "$1=\$2"
    if [ -n "${ZSH_VERSION-}" ]; then typeset -g +x "$1"; fi
  fi
  case $_envbuild_for in csh | fish) _envbuild_text=$2 ;; *) return 0 ;; esac
  _envbuild_replace "'" "'\"'\"'"
  _envbuild_replace '\' "'\\\\'"
  case $_envbuild_for:${3-} in
    fish:) printf "set -gx %s '%s'\n" "$1" "$_envbuild_text" ;;
    fish:*) printf "set -gu %s '%s'\n" "$1" "$_envbuild_text" ;;
    *)
      _envbuild_replace ! "'\\!'"
      _envbuild_replace "$_envbuild_newline" "'\$_envbuild_newline:q'"
      printf "setenv %s '%s';\n" "$1" "$_envbuild_text"
  esac
}

_envbuild_drop() {
  unset "$1"
  case $_envbuild_for in csh) echo "unsetenv $1;" ;; fish) echo "set -eg $1" ;; esac
}

# Runs the command $1 of capture.bash in a child bash, and takes the steps that it prints.
_envbuild_capture() {
  if [ -x /bin/bash ]; then _envbuild_entry=/bin/bash; elif ! _envbuild_entry=$(command -v bash); then
    echo "envbuild: there is no bash, so packages' and oneAPI's own scripts are left out" >&2
    return 0
  fi
  _envbuild_rest=$(_envbuild_here=$_envbuild_here _envbuild_given=${_envbuild_given-} exec "$_envbuild_entry" \
    --norc -p -c ". \"\$_envbuild_here/capture.bash\"; $1" bash "${2-}" "${3-}") || return 0
  _envbuild_rest=${_envbuild_rest:+$_envbuild_rest$_envbuild_newline}
  while [ -n "$_envbuild_rest" ]; do
    _envbuild_text=${_envbuild_rest%%"$_envbuild_newline"*} _envbuild_rest=${_envbuild_rest#*"$_envbuild_newline"}
    _envbuild_entry=${_envbuild_rest%%"$_envbuild_newline"*} _envbuild_rest=${_envbuild_rest#*"$_envbuild_newline"}
    _envbuild_replace '' "$_envbuild_newline"
    case $_envbuild_entry in # Nothing is to undo `put` and `drop`.
      put\ *) _envbuild_put "${_envbuild_entry#* }" "${_envbuild_text#=}" ;;
      drop\ *) _envbuild_drop "${_envbuild_entry#* }" ;;
      *) _envbuild_change "${_envbuild_entry% *}" "${_envbuild_entry#* }" "${_envbuild_text#=}" ;;
    esac
  done
}

# Sets _envbuild_prefix. An ENVBUILD_PREFIX that another stack has set gives way to CONDA_PREFIX.
_envbuild_find_prefix() {
  _envbuild_prefix=${ENVBUILD_PREFIX-} _envbuild_text=${_ENVBUILD_NEW_ENVBUILD_PREFIX-}
  if [ -n "${_ENVBUILD_MODULE-}${LMOD_FAMILY_ENVBUILD-}" ]; then _envbuild_text=${_ENVBUILD_STACK:-$_envbuild_prefix}; fi
  case $_envbuild_prefix in '' | "$_envbuild_text") _envbuild_prefix=${CONDA_PREFIX:-$_envbuild_prefix} ;; esac
  if [ ! -d "$_envbuild_prefix" ]; then
    _envbuild say 'set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed'
    if [ -n "$_envbuild_prefix" ]; then _envbuild say "there is no $_envbuild_prefix"; fi
    _envbuild_end
    return 1
  fi
  case $_envbuild_prefix in /*) ;; *) _envbuild_prefix=$PWD/$_envbuild_prefix ;; esac
}

_envbuild_end() {
  unset _envbuild_count _envbuild_entry _envbuild_for _envbuild_given _envbuild_here _envbuild_is_set _envbuild_newline _envbuild_prefix _envbuild_private _envbuild_rest _envbuild_text _envbuild_value
  unset -f _envbuild _envbuild_begin _envbuild_change _envbuild_add _envbuild_remove _envbuild_has _envbuild_replace _envbuild_is_private _envbuild_undo _envbuild_restore _envbuild_put _envbuild_drop _envbuild_capture _envbuild_find_prefix _envbuild_end
}
# checksum: 25a192ff7c44e03b7778f393a3f6107a
