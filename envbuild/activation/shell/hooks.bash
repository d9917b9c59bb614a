# Runs the whole command again where the prefix is read-only, if this user could write into it.
# Returns 1 where the kernel does not allow that.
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

# Makes commands that would write into the prefix pass for done. nvcc's hook makes links there
# each time, and R's rewrites its settings for Java. They did that at create time.
_eb_skip_writing() {
  local program
  _eb_spared=$1
  for program in ln cp install touch chmod mkdir rmdir rm mv; do
    eval "$program() { [[ \${!#}/ == \"\$_eb_spared\"/* ]] || command $program \"\$@\"; }"
  done
  R() { [ "$*" = 'CMD javareconf' ] || command R "$@"; }
}

_eb_run_hook() { _eb_source "$1"; }
_eb_list_hooks() { local LC_ALL=C; _eb_hooks=("$1"/etc/conda/activate.d/*.sh); }

# Sources the packages' activate.d scripts, which see what the caller's recipe_variables() sets.
# Arguments: the prefix, the variables that the recipe settles, and scripts to leave out.
run_hooks() {
  local _eb_prefix=$1 _eb_settled=${2-} _eb_unsafe=${3-} _eb_hook _eb_hooks
  _eb_list_hooks "$1"
  _eb_prepare
  [[ :$PATH: == *:"$_eb_prefix/bin":* ]] || PATH=$_eb_prefix/bin:$PATH
  export CONDA_PREFIX=$_eb_prefix
  ! declare -F recipe_variables >/dev/null || recipe_variables
  _eb_remember
  for _eb_hook in "${_eb_hooks[@]}"; do
    if [[ /$_eb_unsafe/ == */"${_eb_hook##*/}"/* ]]; then
      echo "envbuild: $_eb_hook is left out: it would write into the environment" >&2
    elif [ -f "$_eb_hook" ]; then
      _eb_run_hook "$_eb_hook" # conda ignores a hook's status too.
    fi
  done
  _eb_for_each_change _eb_print_script_change >&3
}

# As run_hooks, but the prefix stays as it is. $3 names the scripts that were seen to write into it.
capture_hooks() {
  _eb_protect "$1" && set -- "$1" "${2-}"
  [ ! -d "$1/.envbuild" ] || _eb_skip_writing "$1"
  run_hooks "$@"
}
