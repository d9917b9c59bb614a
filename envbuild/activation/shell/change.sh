# Whether the variable $1 is known not to be exported. Only bash 4.4 and zsh can tell.
_envbuild_is_private() {
  case ${ZSH_VERSION:+zsh}${BASH_VERSION-} in
    zsh*) eval "[[ \${(t)$1} != *export* ]]" ;;
    '' | [1-3].* | 4.[0-3].*) return 1 ;;
    *) eval "[[ \${$1@a} != *x* ]]" ;;
  esac
}

# Arguments: the action, the variable, the value. `put` and `drop` leave nothing to undo.
_envbuild_change() {
  if [ -n "${ZSH_VERSION-}" ]; then emulate -L zsh; fi
  eval "_envbuild_value=\${$2-} _envbuild_is_set=\${$2+y}"
  case $1 in
    put) export "$2=$3"; return 0 ;;
    drop) unset "$2"; return 0 ;;
    set) _envbuild_value=$3 ;;
    unset)
      if [ -z "$_envbuild_is_set" ]; then return 0; fi
      _envbuild_value=
      ;;
    default)
      if [ -z "$_envbuild_value" ]; then
        _envbuild_value=$3
      elif ! _envbuild_is_private "$2"; then
        return 0
      fi
      ;;
    *)
      if [ -z "$3" ]; then return 0; fi
      if [ "$1" = flags ]; then _envbuild_separator=' '; else _envbuild_separator=:; fi
      _envbuild_left=$_envbuild_value
      _envbuild_remove "$_envbuild_separator" "$3"
      if [ "x$_envbuild_value" = "x$_envbuild_left" ]; then
        _envbuild_count=1
        while eval "[ -n \"\${_ENVBUILD_ADD${_envbuild_count}_$2-}\" ]"; do
          _envbuild_count=$((_envbuild_count + 1))
        done
        export "_ENVBUILD_ADD${_envbuild_count}_$2=$_envbuild_separator$3"
      elif [ "$1" = append ]; then
        return 0
      fi
      if [ "$1" = append ]; then
        _envbuild_value=${_envbuild_value:+$_envbuild_value$_envbuild_separator}$3
      else
        _envbuild_value=$3${_envbuild_value:+$_envbuild_separator$_envbuild_value}
      fi
      ;;
  esac
  case " ${_ENVBUILD_CHANGED-} " in
    *" $2 "*) ;;
    *)
      export "_ENVBUILD_CHANGED=${_ENVBUILD_CHANGED:+$_ENVBUILD_CHANGED }$2"
      if [ -n "$_envbuild_is_set" ]; then
        eval "export _ENVBUILD_OLD_$2=\"\$$2\""
        if _envbuild_is_private "$2"; then export "_ENVBUILD_PRIVATE_$2=1"; fi
      fi
      ;;
  esac
  export "$2=$_envbuild_value" "_ENVBUILD_NEW_$2=$_envbuild_value"
  if [ "$1" = unset ]; then unset "$2"; fi
}
