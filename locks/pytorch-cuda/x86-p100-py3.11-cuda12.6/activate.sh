# Written by envbuild, format 1. Source this file; do not edit it.
_envbuild_prefix=${ENVBUILD_PREFIX:-${CONDA_PREFIX-}}
if [ ! -d "$_envbuild_prefix" ]; then
  unset _envbuild_prefix
  echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2
  return 1
fi
case $_envbuild_prefix in /*) ;; *) _envbuild_prefix=$PWD/$_envbuild_prefix ;; esac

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

# Whether the variable $1 is known not to be exported. Only bash 4.4 and zsh can tell.
_envbuild_is_private() {
  case ${ZSH_VERSION:+zsh}${BASH_VERSION-} in
    zsh*) eval "[[ \${(t)$1} != *export* ]]" ;;
    '' | [1-3].* | 4.[0-3].*) return 1 ;;
    *) eval "[[ \${$1@a} != *x* ]]" ;;
  esac
}

# Arguments: the action, the variable, the value.
_envbuild_change() {
  eval "_envbuild_value=\${$2-} _envbuild_is_set=\${$2+y}"
  case $1 in
    set) _envbuild_value=$3 ;;
    default)
      if [ -n "$_envbuild_value" ]; then return 0; fi
      _envbuild_value=$3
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
}

# Runs the command $1 of capture.bash, and takes the steps that it prints.
_envbuild_capture() {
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
        **) _envbuild_entry=${_envbuild_entry%%*}$_envbuild_newline${_envbuild_entry#*} ;;
        *) break ;;
      esac
    done
    _envbuild_change "${_envbuild_step% *}" "${_envbuild_step#* }" "${_envbuild_entry#?}"
  done
}

_envbuild_library='# Sources other people'\''s scripts in an emptied environment, and prints what they changed.
# Each step is two lines: "=VALUE", then "ACTION NAME". It needs bash 4.2.
# The names start with _eb_ because the sourced scripts share this shell.

_eb_inherited=/envbuild-inherited
_eb_lists='\''PATH LD_LIBRARY_PATH LIBRARY_PATH LD_RUN_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
  PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH CLASSPATH NLSPATH FI_PROVIDER_PATH'\''
_eb_texts=

_eb_print() {
  printf '\''=%s\n%s %s\n'\'' "${3//$'\''\n'\''/$'\''\002'\''}" "$1" "$2"
}

_eb_empty_environment() {
  local name
  for name in $(compgen -e); do
    case $name in HOME | USER | LOGNAME | PWD) ;; *) unset "$name" 2>/dev/null ;; esac
  done
  # The mark shows whether a script adds before or after what the user has.
  for name in $_eb_lists; do export "$name=$_eb_inherited"; done
  PATH=$_eb_inherited:/usr/bin:/bin
  if [ -n "${USER-}" ]; then
    whoami() { echo "$USER"; }
    id() { case $* in -un | -nu | '\''-u -n'\'' | '\''-n -u'\'') echo "$USER" ;; *) command id "$@" ;; esac; }
  fi
}

_eb_source() {
  local _eb_script=$1 _eb_status=0
  _eb_texts+=$(<"$_eb_script")$'\''\n'\''
  shift
  trap '\''echo "envbuild: $_eb_script ended the shell that sourced it" >&4; exit 1'\'' EXIT
  . "$_eb_script" </dev/null 3>&- || _eb_status=$?
  trap - EXIT
  set +aefu
  IFS=$'\'' \t\n'\''
  return $_eb_status
}

# Prints the entries of a list, but for empty and repeated ones, and those that were there.
_eb_print_list() {
  local name=$1 rest=$2: action=prepend seen=$_eb_start_path: entry before=()
  [ "$name" = PATH ] || seen=
  [[ $rest == :* && $rest != *$_eb_inherited* ]] && action=append
  while [ -n "$rest" ]; do
    entry=${rest%%:*} rest=${rest#*:}
    [ "$entry" = $_eb_inherited ] && action=append
    case $entry in '\'''\'' | *$_eb_inherited* | */intelpython*) continue ;; esac
    [[ :$seen == *:"$entry":* ]] && continue
    seen+=$entry:
    if [ $action = append ]; then _eb_print append "$name" "$entry"; else before=("$entry" "${before[@]}"); fi
  done
  for entry in "${before[@]}"; do _eb_print prepend "$name" "$entry"; done
}

_eb_print_changes() {
  local _eb_name _eb_value _eb_joins _eb_yields
  for _eb_name in $(compgen -e); do
    _eb_value=${!_eb_name}
    case $_eb_name in
      _ | PWD | OLDPWD | SHLVL | IFS | PS[0-4] | HOME | USER | LOGNAME | HOST | MANPATH) continue ;;
      CONDA_PREFIX | CONDA_BACKUP_* | SETVARS_* | BASH* | SHELLOPTS | _eb_*) continue ;;
    esac
    # How a script reads a variable tells a list, and a value that yields to the user'\''s.
    _eb_joins="$_eb_name=[^[:space:]]*(:\"?\\\$\\{?$_eb_name([^A-Za-z0-9_]|\$)|\\\$\\{?$_eb_name\\}?\"?:[^-=+?]|\\\$\\{$_eb_name:\\+:)"
    _eb_yields="$_eb_name=\"?\\\$\\{$_eb_name:?-[^}]|\\\$\\{$_eb_name:?="
    if [[ $_eb_name == *FLAGS ]]; then
      _eb_value=${_eb_value# } _eb_value=${_eb_value% }
      _eb_print flags "$_eb_name" "$_eb_value"
    elif [[ " ${_eb_lists//$'\''\n'\''/} " == *" $_eb_name "* || $_eb_texts =~ $_eb_joins ]]; then
      _eb_print_list "$_eb_name" "$_eb_value"
    elif [[ $_eb_value == *$_eb_inherited* || $_eb_value == */intelpython* ]]; then
      continue # A saved copy of one of the lists, or Intel'\''s Python.
    elif [[ $_eb_name == *_NUM_THREADS || $_eb_texts =~ $_eb_yields ]]; then
      _eb_print default "$_eb_name" "$_eb_value"
    else
      _eb_print set "$_eb_name" "$_eb_value"
    fi
  done >&3
}

# Arguments: the prefix.
capture_hooks() {
  local _eb_hook
  exec 3>&1 4>&2 >&2
  _eb_empty_environment
  export CONDA_PREFIX=$1 PATH=$1/bin:$PATH
  _eb_start_path=$PATH
  for _eb_hook in "$1"/etc/conda/activate.d/*.sh; do
    # conda ignores a hook'\''s status too.
    [ -f "$_eb_hook" ] && _eb_source "$_eb_hook"
  done
  _eb_print_changes
}

# Arguments: a directory, and components as NAME=VARIABLE. Sets _eb_here to those it has, as NAME=DIR.
_eb_look_in() {
  local folder=$1 wanted name
  shift
  _eb_here=()
  for wanted; do
    name=${wanted%=*}
    if [ ! -f "$folder/oneapi-vars.sh" ]; then
      [ -f "$folder/$name/latest/env/vars.sh" ] && _eb_here+=("$name=$(cd -P "$folder/$name/latest" && pwd)")
    elif [ -f "$folder/etc/$name/vars.sh" ] ||
      (_eb_source "$folder/oneapi-vars.sh" && compgen -e | grep -qx "${wanted#*=}") >/dev/null 2>&1 4>&1; then
      _eb_here+=("$name=$(cd -P "$folder" && pwd)")
    fi
  done
}

# Arguments: the components, then the roots. Chooses the first installation that has the most.
_eb_find_oneapi() {
  local wanted=$1 root folder
  shift
  _eb_found=() _eb_root=
  for root; do
    [ -d "$root" ] || continue
    while IFS= read -r folder; do
      _eb_look_in "$folder" $wanted
      if [ ${#_eb_here[@]} -gt ${#_eb_found[@]} ]; then _eb_found=("${_eb_here[@]}") _eb_root=$folder; fi
      [ ${#_eb_found[@]} = "$(set -- $wanted && echo $#)" ] && return
    done < <(
      printf '\''%s\n'\'' "$root"
      for folder in "$root"/*/oneapi-vars.sh; do [ -f "$folder" ] && printf '\''%s\n'\'' "${folder%/*}"; done | sort -rV
    )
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
    [[ " ${_eb_found[*]}" == *" ${_eb_one%=*}="* ]] || _eb_missing+=", ${_eb_one%=*}"
  done
  if [ -n "$_eb_missing" ] && [ "$_eb_need" = required ]; then
    for _eb_one in "${@:2}"; do _eb_places+=${_eb_one:+, $_eb_one}; done
    echo "envbuild: oneAPI'\''s ${_eb_missing#, } not found in: ${_eb_places#, }" >&2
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
'
_envbuild_change set CONDA_PREFIX "${_envbuild_prefix-}"
_envbuild_change prepend PATH "${CONDA_PREFIX-}"'/bin'
if [ -e "${CONDA_PREFIX-}"'/bin/x86_64-conda-linux-gnu-gcc' ]; then
  _envbuild_change set CC "${CONDA_PREFIX-}"'/bin/x86_64-conda-linux-gnu-gcc'
fi
if [ -e "${CONDA_PREFIX-}"'/bin/x86_64-conda-linux-gnu-g++' ]; then
  _envbuild_change set CXX "${CONDA_PREFIX-}"'/bin/x86_64-conda-linux-gnu-g++'
fi
if [ -e "${CONDA_PREFIX-}"'/bin/x86_64-conda-linux-gnu-gfortran' ]; then
  _envbuild_change set FC "${CONDA_PREFIX-}"'/bin/x86_64-conda-linux-gnu-gfortran'
fi
_envbuild_change flags CFLAGS '-march=broadwell'
_envbuild_change flags CXXFLAGS '-march=broadwell'
if [ -e "${CONDA_PREFIX-}"'/etc/conda/activate.d' ]; then
  _envbuild_capture 'capture_hooks "$CONDA_PREFIX"'
fi
if [ -e "${CONDA_PREFIX-}"'/include/libaio.h' ] || [ -e "${CONDA_PREFIX-}"'/lib/libaio.so' ] || [ -e "${CONDA_PREFIX-}"'/lib/libaio.so.1' ]; then
  _envbuild_change flags CFLAGS '-I'"${CONDA_PREFIX-}"'/include'
  _envbuild_change flags LDFLAGS '-L'"${CONDA_PREFIX-}"'/lib -Wl,-rpath,'"${CONDA_PREFIX-}"'/lib'
  _envbuild_change prepend CPATH "${CONDA_PREFIX-}"'/include'
  _envbuild_change prepend LIBRARY_PATH "${CONDA_PREFIX-}"'/lib'
  _envbuild_change prepend LD_RUN_PATH "${CONDA_PREFIX-}"'/lib'
fi
if [ -e "${CONDA_PREFIX-}"'/bin/nvcc' ]; then
  _envbuild_change set CUDA_HOME "${CONDA_PREFIX-}"
fi
_envbuild_change default CUDA_HOME "${CONDA_PREFIX-}"
_envbuild_change set TORCH_CUDA_ARCH_LIST '6.0'
_envbuild_change set TORCH_EXTENSIONS_DIR "${HOME-}"'/.cache/envbuild-jit/'"${USER-}"'/x86_64-broadwell-6bacec8ecf445fbe/torch_extensions'
_envbuild_change set TORCHINDUCTOR_CACHE_DIR "${HOME-}"'/.cache/envbuild-jit/'"${USER-}"'/x86_64-broadwell-6bacec8ecf445fbe/torchinductor'
_envbuild_change set TRITON_CACHE_DIR "${HOME-}"'/.cache/envbuild-jit/'"${USER-}"'/x86_64-broadwell-6bacec8ecf445fbe/triton'
_envbuild_change set CUPY_CACHE_DIR "${HOME-}"'/.cache/envbuild-jit/'"${USER-}"'/x86_64-broadwell-6bacec8ecf445fbe/cupy'
_envbuild_change set PYTHONNOUSERSITE '1'

unset -f _envbuild_remove _envbuild_undo _envbuild_is_private _envbuild_change _envbuild_capture
unset _envbuild_bash _envbuild_count _envbuild_entry _envbuild_is_set _envbuild_left _envbuild_library _envbuild_newline _envbuild_prefix _envbuild_rest _envbuild_separator _envbuild_step _envbuild_value
