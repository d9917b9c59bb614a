# Written by envbuild, format 1. Source this file; do not edit it.
set -l _envbuild_prefix "$ENVBUILD_PREFIX"
test -n "$_envbuild_prefix"; or set _envbuild_prefix "$CONDA_PREFIX"
if not test -d "$_envbuild_prefix"
    echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2
    exit 1
end
string match -q -- '/*' $_envbuild_prefix; or set _envbuild_prefix "$PWD/$_envbuild_prefix"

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
    set -gx $_envbuild_name $_envbuild_value
    set -gx _ENVBUILD_NEW_$_envbuild_name "$$_envbuild_name"
end

# Runs a command of capture.bash, and takes the steps that it prints.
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

set -g _envbuild_library '# Sources other people\'s scripts in an emptied environment, and prints what they changed.
# Each step is two lines: "=VALUE", then "ACTION NAME". It needs bash 4.2.
# The names start with _eb_ because the sourced scripts share this shell.

_eb_inherited=/envbuild-inherited
_eb_lists=\'PATH LD_LIBRARY_PATH LIBRARY_PATH LD_RUN_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
  PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH CLASSPATH NLSPATH FI_PROVIDER_PATH\'
_eb_texts=

_eb_print() {
  printf \'=%s\\n%s %s\\n\' "${3//$\'\\n\'/$\'\\002\'}" "$1" "$2"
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
    id() { case $* in -un | -nu | \'-u -n\' | \'-n -u\') echo "$USER" ;; *) command id "$@" ;; esac; }
  fi
}

_eb_source() {
  local _eb_script=$1 _eb_status=0
  _eb_texts+=$(<"$_eb_script")$\'\\n\'
  shift
  trap \'echo "envbuild: $_eb_script ended the shell that sourced it" >&4; exit 1\' EXIT
  . "$_eb_script" </dev/null 3>&- || _eb_status=$?
  trap - EXIT
  set +aefu
  IFS=$\' \\t\\n\'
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
    case $entry in \'\' | *$_eb_inherited* | */intelpython*) continue ;; esac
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
    # How a script reads a variable tells a list, and a value that yields to the user\'s.
    _eb_joins="$_eb_name=[^[:space:]]*(:\\"?\\\\\\$\\\\{?$_eb_name([^A-Za-z0-9_]|\\$)|\\\\\\$\\\\{?$_eb_name\\\\}?\\"?:[^-=+?]|\\\\\\$\\\\{$_eb_name:\\\\+:)"
    _eb_yields="$_eb_name=\\"?\\\\\\$\\\\{$_eb_name:?-[^}]|\\\\\\$\\\\{$_eb_name:?="
    if [[ $_eb_name == *FLAGS ]]; then
      _eb_value=${_eb_value# } _eb_value=${_eb_value% }
      _eb_print flags "$_eb_name" "$_eb_value"
    elif [[ " ${_eb_lists//$\'\\n\'/} " == *" $_eb_name "* || $_eb_texts =~ $_eb_joins ]]; then
      _eb_print_list "$_eb_name" "$_eb_value"
    elif [[ $_eb_value == *$_eb_inherited* || $_eb_value == */intelpython* ]]; then
      continue # A saved copy of one of the lists, or Intel\'s Python.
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
    # conda ignores a hook\'s status too.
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
      printf \'%s\\n\' "$root"
      for folder in "$root"/*/oneapi-vars.sh; do [ -f "$folder" ] && printf \'%s\\n\' "${folder%/*}"; done | sort -rV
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
'
_envbuild_change set CONDA_PREFIX "$_envbuild_prefix"
_envbuild_change prepend PATH "$CONDA_PREFIX"'/bin'
if test -e "$CONDA_PREFIX"'/bin/x86_64-conda-linux-gnu-gcc'
    _envbuild_change set CC "$CONDA_PREFIX"'/bin/x86_64-conda-linux-gnu-gcc'
end
if test -e "$CONDA_PREFIX"'/bin/x86_64-conda-linux-gnu-g++'
    _envbuild_change set CXX "$CONDA_PREFIX"'/bin/x86_64-conda-linux-gnu-g++'
end
if test -e "$CONDA_PREFIX"'/bin/x86_64-conda-linux-gnu-gfortran'
    _envbuild_change set FC "$CONDA_PREFIX"'/bin/x86_64-conda-linux-gnu-gfortran'
end
_envbuild_change flags CFLAGS '-march=haswell'
_envbuild_change flags CXXFLAGS '-march=haswell'
if test -e "$CONDA_PREFIX"'/etc/conda/activate.d'
    _envbuild_capture 'capture_hooks "$CONDA_PREFIX"'
end
if test -e "$CONDA_PREFIX"'/include/libaio.h'; or test -e "$CONDA_PREFIX"'/lib/libaio.so'; or test -e "$CONDA_PREFIX"'/lib/libaio.so.1'
    _envbuild_change flags CFLAGS '-I'"$CONDA_PREFIX"'/include'
    _envbuild_change flags LDFLAGS '-L'"$CONDA_PREFIX"'/lib -Wl,-rpath,'"$CONDA_PREFIX"'/lib'
    _envbuild_change prepend CPATH "$CONDA_PREFIX"'/include'
    _envbuild_change prepend LIBRARY_PATH "$CONDA_PREFIX"'/lib'
    _envbuild_change prepend LD_RUN_PATH "$CONDA_PREFIX"'/lib'
end
if test -e "$CONDA_PREFIX"'/bin/nvcc'
    _envbuild_change set CUDA_HOME "$CONDA_PREFIX"
end
_envbuild_change default CUDA_HOME "$CONDA_PREFIX"
_envbuild_change set TORCH_CUDA_ARCH_LIST '8.0'
_envbuild_change set TORCH_EXTENSIONS_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-haswell-b67d5b8ffb5190f3/torch_extensions'
_envbuild_change set TORCHINDUCTOR_CACHE_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-haswell-b67d5b8ffb5190f3/torchinductor'
_envbuild_change set TRITON_CACHE_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-haswell-b67d5b8ffb5190f3/triton'
_envbuild_change set CUPY_CACHE_DIR "$HOME"'/.cache/envbuild-jit/'"$USER"'/x86_64-haswell-b67d5b8ffb5190f3/cupy'
_envbuild_change set PYTHONNOUSERSITE '1'

set -e _envbuild_library
set -e _envbuild_value
set -e _envbuild_word
functions -e _envbuild_remove _envbuild_undo _envbuild_change _envbuild_capture
true
