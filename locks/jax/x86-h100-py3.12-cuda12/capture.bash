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

# Runs a command of the module system in this shell.
_eb_module() {
  local _eb_code _eb_program=${LMOD_CMD:-${MODULES_CMD:-$(command -v modulecmd)}}
  [ -n "$_eb_program" ] && _eb_code=$("$_eb_program" bash "$@") && eval "$_eb_code" >&2
}

# Takes the entry $2 out of the variable $1.
_eb_drop_entry() {
  local _eb_value=:${!1-}:
  [[ $_eb_value == *:"$2":* ]] || return 0
  _eb_value=${_eb_value/:"$2":/:} _eb_value=${_eb_value#:}
  if [ -n "$_eb_value" ]; then export "$1=${_eb_value%:}"; else unset "$1"; fi
}

# Gives a variable the value that it had before a module's last pushenv, or setenv.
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
    [[ ${!_eb_tcl} != '&'* ]] || unset "$_eb_tcl"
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
    printf -v _eb_text %b "${BASH_REMATCH[3]//%/\\x}"
    case ${BASH_REMATCH[2]} in
      =) _eb_drop_entry "${BASH_REMATCH[1]}" "$_eb_text" ;;
      -) export "${BASH_REMATCH[1]}=$_eb_text" ;;
      *) _eb_pop "${BASH_REMATCH[1]}" ;;
    esac
  done
}

# Takes the module $1 off the lists. Environment Modules would not load it again while it is listed.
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

# Unloads a stack's module. Where no module system answers, as in some jobs, its record is enough.
unload_stack() {
  local _eb_name _eb_loaded=${_ENVBUILD_MODULE:-${LMOD_FAMILY_ENVBUILD-}} _eb_conda=${CONDA_PREFIX-} _eb_own=${ENVBUILD_PREFIX-}
  [ -n "$_eb_loaded" ] || return 0
  [ -z "${LMOD_CMD-}${MODULES_CMD-}" ] || _eb_module unload "$_eb_loaded" 2>/dev/null
  for _eb_name in $(compgen -e _ENVBUILD_MODULE) $(compgen -e LMOD_FAMILY_ENVBUILD); do
    [[ $_eb_name =~ ^_ENVBUILD_MODULE_[0-9a-f]{8}$ ]] && _eb_undo_record "${!_eb_name}" && _eb_unlist "$_eb_loaded"
    unset "$_eb_name"
  done
  # The user's conda has taken it over since.
  [[ -z $_eb_conda || $_eb_conda == "$_eb_own" ]] || export CONDA_PREFIX=$_eb_conda
}

_eb_print_for_good() {
  if [ $# = 2 ]; then _eb_print put "$@"; else _eb_print drop "$1" ''; fi
}

# Unloads it, and prints the changes as ones which no deactivation undoes.
leave_module() {
  _eb_remember
  unload_stack
  _eb_for_each_change _eb_print_for_good
}

# Warns of each directory on PYTHONPATH that hides a package of the prefix $1.
check_python_path() {
  local folders folder item name own hidden
  IFS=: read -ra folders <<<"$PYTHONPATH"
  for folder in "${folders[@]}"; do
    [[ -n $folder && $folder/ != "$1"/* && :${_ENVBUILD_SITE_PYTHONPATH-}: != *:"$folder":* ]] || continue
    hidden=()
    for item in "$folder"/*.py "$folder"/*.so "$folder"/*/__init__.py; do
      [ -e "$item" ] || continue
      name=${item#"$folder"/} name=${name%%[./]*}
      for own in "$1"/lib/py*/{site-packages/,}"$name"{/__init__.py,.py,.*.so}; do
        [[ -e $own && ! $own -ef $item ]] && hidden+=("$name") && break
      done
    done
    _eb_say_hidden "$folder" PYTHONPATH "${hidden[@]}"
  done
}

# Warns that the directory $1 on the list $2 hides what the other arguments name, if anything.
_eb_say_hidden() {
  local names
  [ $# -gt 2 ] || return 0
  printf -v names '%s, ' "${@:3:5}"
  [ $# -le 7 ] || names+="and $(($# - 7)) more"
  printf '%s\n' "envbuild: $1 on $2 hides this environment's ${names%, }" >&2
}

# Warns if the prefix $1 lacks a conda package of the lock beside this file.
check_lock() {
  local url name absent=()
  [ -f "$_envbuild_here/conda-lock.yml" ] || return 0
  while IFS= read -r url; do
    name=${url##*/} name=${name%.conda} name=${name%.tar.bz2}
    printf -v name %b "${name//%/\\x}"
    [ -f "$1/conda-meta/$name.json" ] || absent+=("$name")
  done < <(PATH=/usr/bin:/bin sed -nE 's/^  url: .*(\/[^/]*\.(conda|tar\.bz2)).?\r?$/\1/p' "$_envbuild_here/conda-lock.yml")
  [ ${#absent[@]} = 0 ] ||
    echo "envbuild: $1 does not hold this lock: it lacks ${#absent[@]} of its packages, such as ${absent[0]}" >&2
}

# Names what the prefix $1 holds, so that caches of compiled code are never shared.
name_contents() {
  local sum
  sum=$(printf '%s\n' "$1"/conda-meta/*.json "$1"/lib/py*/site-packages/*.dist-info | PATH=/usr/bin:/bin cksum)
  _eb_print set _ENVBUILD_CONTENTS "${sum// /-}"
}

# Makes the prefix $1 the CUDA_HOME, unless its nvcc is a script that would then call itself.
offer_cuda_home() {
  local start
  IFS= read -rd '' -n 4096 start <"$1/bin/nvcc"
  [[ $start == '#!'*CUDA_HOME* ]] || _eb_print set CUDA_HOME "$1"
}

# Sets the variables of the prefix $1's env_vars.d, but for those that the recipe settles ($2).
declared_variables() {
  local file text name value pair='"([A-Za-z_][A-Za-z0-9_]*)"[[:space:]]*:[[:space:]]*"((\\.|[^"\\])*)"(.*)'
  for file in "$1"/etc/conda/env_vars.d/*.json; do
    [ -f "$file" ] && text=$(<"$file") || continue
    while [[ $text =~ $pair ]]; do
      name=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]//\\\"/\"} text=${BASH_REMATCH[4]}
      printf -v value %b "${value//\\\//\/}"
      [[ " $2 " == *" $name "* ]] && continue
      if [[ $name == *_NUM_THREADS ]]; then _eb_print default "$name" "$value"; else _eb_print set "$name" "$value"; fi
    done
  done
}

# Puts CUDA's stand-in for the driver last on the link path. It looks in the toolkits that the
# arguments name, and in those that a module has made known, in any of the ways that modules do.
link_stubs() {
  local nvcc=$(command -v nvcc) root folders folder
  IFS=: read -ra folders <<<"${LIBRARY_PATH-}:${LD_LIBRARY_PATH-}"
  for root in "$@" "${CUDA_HOME-}" "${CUDA_ROOT-}" "${CUDA_PATH-}" "${nvcc%/bin/nvcc}" "${folders[@]}"; do
    for folder in "$root"/{,lib64/,lib/,targets/*/lib/}stubs; do
      [[ $root == /* && -e $folder/libcuda.so ]] && _eb_print append LIBRARY_PATH "$folder" && return
    done
  done
  return 0
}
# checksum: 575914950f50737efa0f0cc5c394e9c3
