# Runs the command $1 of the bash library, and takes the steps that it prints.
_envbuild_capture() {
  if [ -n "${ZSH_VERSION-}" ]; then emulate -L zsh; fi
  if [ -x /bin/bash ]; then
    _envbuild_bash=/bin/bash
  elif command -v bash >/dev/null 2>&1; then
    _envbuild_bash=bash
  else
    echo "envbuild: there is no bash, so packages' and oneAPI's own scripts are left out" >&2
    return 0
  fi
  _envbuild_newline='
'
  _envbuild_rest=$("$_envbuild_bash" --norc -p -c "$_envbuild_library$1") || return 0
  _envbuild_rest=${_envbuild_rest:+$_envbuild_rest$_envbuild_newline}
  while [ -n "$_envbuild_rest" ]; do
    _envbuild_entry=${_envbuild_rest%%"$_envbuild_newline"*}
    _envbuild_rest=${_envbuild_rest#*"$_envbuild_newline"}
    _envbuild_step=${_envbuild_rest%%"$_envbuild_newline"*}
    _envbuild_rest=${_envbuild_rest#*"$_envbuild_newline"}
    while :; do
      case $_envbuild_entry in
        *@NEWLINE@*) _envbuild_entry=${_envbuild_entry%%@NEWLINE@*}$_envbuild_newline${_envbuild_entry#*@NEWLINE@} ;;
        *) break ;;
      esac
    done
    _envbuild_change "${_envbuild_step% *}" "${_envbuild_step#* }" "${_envbuild_entry#?}"
  done
}
