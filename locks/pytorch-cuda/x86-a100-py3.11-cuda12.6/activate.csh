# Written by envbuild, format 1. Source this file; do not edit it.
set _envbuild_prefix = ''
if ( $?CONDA_PREFIX ) then
  set _envbuild_prefix = $CONDA_PREFIX:q
endif
if ( $?ENVBUILD_PREFIX ) then
  if ( x$ENVBUILD_PREFIX:q != x ) set _envbuild_prefix = $ENVBUILD_PREFIX:q
endif
if ( x$_envbuild_prefix:q != x && x$_envbuild_prefix:q !~ x/* ) set _envbuild_prefix = $cwd:q/$_envbuild_prefix:q
if ( x$_envbuild_prefix:q == x || ! -d $_envbuild_prefix:q/. ) then
  unset _envbuild_prefix
  /bin/sh -c 'echo "envbuild: set ENVBUILD_PREFIX or CONDA_PREFIX to the directory where this lock is installed" >&2'
  exit 1
endif

set _envbuild_library = '# Sources other people'\''s scripts in an emptied environment, and prints what they changed.\
# Each step is two lines: "=VALUE", then "ACTION NAME". It needs bash 4.2.\
# The names start with _eb_ because the sourced scripts share this shell.\
\
_eb_inherited=/envbuild-inherited\
_eb_lists='\''PATH LD_LIBRARY_PATH LIBRARY_PATH LD_RUN_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH\
  PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH CLASSPATH NLSPATH FI_PROVIDER_PATH'\''\
_eb_texts=\
\
_eb_print() {\
  printf '\''=%s'\\'n%s %s'\\'n'\'' "${3//$'\'''\\'n'\''/$'\'''\\'002'\''}" "$1" "$2"\
}\
\
_eb_empty_environment() {\
  local name\
  for name in $(compgen -e); do\
    case $name in HOME | USER | LOGNAME | PWD) ;; *) unset "$name" 2>/dev/null ;; esac\
  done\
  # The mark shows whether a script adds before or after what the user has.\
  for name in $_eb_lists; do export "$name=$_eb_inherited"; done\
  PATH=$_eb_inherited:/usr/bin:/bin\
  if [ -n "${USER-}" ]; then\
    whoami() { echo "$USER"; }\
    id() { case $* in -un | -nu | '\''-u -n'\'' | '\''-n -u'\'') echo "$USER" ;; *) command id "$@" ;; esac; }\
  fi\
}\
\
_eb_source() {\
  local _eb_script=$1 _eb_status=0\
  _eb_texts+=$(<"$_eb_script")$'\'''\\'n'\''\
  shift\
  trap '\''echo "envbuild: $_eb_script ended the shell that sourced it" >&4; exit 1'\'' EXIT\
  . "$_eb_script" </dev/null 3>&- || _eb_status=$?\
  trap - EXIT\
  set +aefu\
  IFS=$'\'' '\\'t'\\'n'\''\
  return $_eb_status\
}\
\
# Prints the entries of a list, but for empty and repeated ones, and those that were there.\
_eb_print_list() {\
  local name=$1 rest=$2: action=prepend seen=$_eb_start_path: entry before=()\
  [ "$name" = PATH ] || seen=\
  [[ $rest == :* && $rest '\!'= *$_eb_inherited* ]] && action=append\
  while [ -n "$rest" ]; do\
    entry=${rest%%:*} rest=${rest#*:}\
    [ "$entry" = $_eb_inherited ] && action=append\
    case $entry in '\'''\'' | *$_eb_inherited* | */intelpython*) continue ;; esac\
    [[ :$seen == *:"$entry":* ]] && continue\
    seen+=$entry:\
    if [ $action = append ]; then _eb_print append "$name" "$entry"; else before=("$entry" "${before[@]}"); fi\
  done\
  for entry in "${before[@]}"; do _eb_print prepend "$name" "$entry"; done\
}\
\
_eb_print_changes() {\
  local _eb_name _eb_value _eb_joins _eb_yields\
  for _eb_name in $(compgen -e); do\
    _eb_value=${'\!'_eb_name}\
    case $_eb_name in\
      _ | PWD | OLDPWD | SHLVL | IFS | PS[0-4] | HOME | USER | LOGNAME | HOST | MANPATH) continue ;;\
      CONDA_PREFIX | CONDA_BACKUP_* | SETVARS_* | BASH* | SHELLOPTS | _eb_*) continue ;;\
    esac\
    # How a script reads a variable tells a list, and a value that yields to the user'\''s.\
    _eb_joins="$_eb_name=[^[:space:]]*(:'\\'"?'\\''\\''\\'$'\\''\\'{?$_eb_name([^A-Za-z0-9_]|'\\'$)|'\\''\\''\\'$'\\''\\'{?$_eb_name'\\''\\'}?'\\'"?:[^-=+?]|'\\''\\''\\'$'\\''\\'{$_eb_name:'\\''\\'+:)"\
    _eb_yields="$_eb_name='\\'"?'\\''\\''\\'$'\\''\\'{$_eb_name:?-[^}]|'\\''\\''\\'$'\\''\\'{$_eb_name:?="\
    if [[ $_eb_name == *FLAGS ]]; then\
      _eb_value=${_eb_value# } _eb_value=${_eb_value% }\
      _eb_print flags "$_eb_name" "$_eb_value"\
    elif [[ " ${_eb_lists//$'\'''\\'n'\''/} " == *" $_eb_name "* || $_eb_texts =~ $_eb_joins ]]; then\
      _eb_print_list "$_eb_name" "$_eb_value"\
    elif [[ $_eb_value == *$_eb_inherited* || $_eb_value == */intelpython* ]]; then\
      continue # A saved copy of one of the lists, or Intel'\''s Python.\
    elif [[ $_eb_name == *_NUM_THREADS || $_eb_texts =~ $_eb_yields ]]; then\
      _eb_print default "$_eb_name" "$_eb_value"\
    else\
      _eb_print set "$_eb_name" "$_eb_value"\
    fi\
  done >&3\
}\
\
# Arguments: the prefix.\
capture_hooks() {\
  local _eb_hook\
  exec 3>&1 4>&2 >&2\
  _eb_empty_environment\
  export CONDA_PREFIX=$1 PATH=$1/bin:$PATH\
  _eb_start_path=$PATH\
  for _eb_hook in "$1"/etc/conda/activate.d/*.sh; do\
    # conda ignores a hook'\''s status too.\
    [ -f "$_eb_hook" ] && _eb_source "$_eb_hook"\
  done\
  _eb_print_changes\
}\
\
# Arguments: a directory, and components as NAME=VARIABLE. Sets _eb_here to those it has, as NAME=DIR.\
_eb_look_in() {\
  local folder=$1 wanted name\
  shift\
  _eb_here=()\
  for wanted; do\
    name=${wanted%=*}\
    if [ '\!' -f "$folder/oneapi-vars.sh" ]; then\
      [ -f "$folder/$name/latest/env/vars.sh" ] && _eb_here+=("$name=$(cd -P "$folder/$name/latest" && pwd)")\
    elif [ -f "$folder/etc/$name/vars.sh" ] ||\
      (_eb_source "$folder/oneapi-vars.sh" && compgen -e | grep -qx "${wanted#*=}") >/dev/null 2>&1 4>&1; then\
      _eb_here+=("$name=$(cd -P "$folder" && pwd)")\
    fi\
  done\
}\
\
# Arguments: the components, then the roots. Chooses the first installation that has the most.\
_eb_find_oneapi() {\
  local wanted=$1 root folder\
  shift\
  _eb_found=() _eb_root=\
  for root; do\
    [ -d "$root" ] || continue\
    while IFS= read -r folder; do\
      _eb_look_in "$folder" $wanted\
      if [ ${#_eb_here[@]} -gt ${#_eb_found[@]} ]; then _eb_found=("${_eb_here[@]}") _eb_root=$folder; fi\
      [ ${#_eb_found[@]} = "$(set -- $wanted && echo $#)" ] && return\
    done < <(\
      printf '\''%s'\\'n'\'' "$root"\
      for folder in "$root"/*/oneapi-vars.sh; do [ -f "$folder" ] && printf '\''%s'\\'n'\'' "${folder%/*}"; done | sort -rV\
    )\
  done\
}\
\
locate_oneapi() {\
  local found\
  _eb_empty_environment\
  _eb_find_oneapi "$@"\
  for found in "${_eb_found[@]}"; do _eb_print set "${found%%=*}" "${found#*=}"; done\
}\
\
# Arguments: "required" or "optional", the components, then the roots.\
capture_oneapi() {\
  local _eb_need=$1 _eb_one _eb_scripts=() _eb_missing= _eb_places=\
  shift\
  exec 3>&1 4>&2 >/dev/null\
  _eb_empty_environment\
  _eb_start_path=$PATH\
  _eb_find_oneapi "$@"\
  for _eb_one in $1; do\
    [[ " ${_eb_found[*]}" == *" ${_eb_one%=*}="* ]] || _eb_missing+=", ${_eb_one%=*}"\
  done\
  if [ -n "$_eb_missing" ] && [ "$_eb_need" = required ]; then\
    for _eb_one in "${@:2}"; do _eb_places+=${_eb_one:+, $_eb_one}; done\
    echo "envbuild: oneAPI'\''s ${_eb_missing#, } not found in: ${_eb_places#, }" >&2\
  fi\
  [ -n "$_eb_root" ] || return 0\
  if [ -f "$_eb_root/oneapi-vars.sh" ]; then\
    _eb_scripts=("${_eb_found[0]#*=}/oneapi-vars.sh")\
  else\
    export ONEAPI_ROOT=$_eb_root\
    for _eb_one in "${_eb_found[@]}"; do _eb_scripts+=("${_eb_one#*=}/env/vars.sh"); done\
  fi\
  for _eb_one in "${_eb_scripts[@]}"; do\
    _eb_source "$_eb_one" || echo "envbuild: $_eb_one returned status $?" >&2\
  done\
  for _eb_one in $(compgen -e CONDA_); do unset "$_eb_one"; done\
  _eb_print_changes\
}\
' _envbuild_lines = ( )
set _envbuild_words = ( \
  '$ _envbuild_prefix' 'set CONDA_PREFIX' \
  '$ CONDA_PREFIX' '=/bin' 'prepend PATH' \
  '$ CONDA_PREFIX' '=/bin/x86_64-conda-linux-gnu-gcc' 'look' \
  'if-absent-skip 3' \
  '$ CONDA_PREFIX' '=/bin/x86_64-conda-linux-gnu-gcc' 'set CC' \
  '$ CONDA_PREFIX' '=/bin/x86_64-conda-linux-gnu-g++' 'look' \
  'if-absent-skip 3' \
  '$ CONDA_PREFIX' '=/bin/x86_64-conda-linux-gnu-g++' 'set CXX' \
  '$ CONDA_PREFIX' '=/bin/x86_64-conda-linux-gnu-gfortran' 'look' \
  'if-absent-skip 3' \
  '$ CONDA_PREFIX' '=/bin/x86_64-conda-linux-gnu-gfortran' 'set FC' \
  '=-march=haswell' 'flags CFLAGS' \
  '=-march=haswell' 'flags CXXFLAGS' \
  '$ CONDA_PREFIX' '=/etc/conda/activate.d' 'look' \
  'if-absent-skip 2' \
  '=capture_hooks "$CONDA_PREFIX"' 'capture' \
  '$ CONDA_PREFIX' '=/include/libaio.h' 'look' \
  '$ CONDA_PREFIX' '=/lib/libaio.so' 'look' \
  '$ CONDA_PREFIX' '=/lib/libaio.so.1' 'look' \
  'if-absent-skip 19' \
  '=-I' '$ CONDA_PREFIX' '=/include' 'flags CFLAGS' \
  '=-L' '$ CONDA_PREFIX' '=/lib -Wl,-rpath,' '$ CONDA_PREFIX' '=/lib' 'flags LDFLAGS' \
  '$ CONDA_PREFIX' '=/include' 'prepend CPATH' \
  '$ CONDA_PREFIX' '=/lib' 'prepend LIBRARY_PATH' \
  '$ CONDA_PREFIX' '=/lib' 'prepend LD_RUN_PATH' \
  '$ CONDA_PREFIX' '=/bin/nvcc' 'look' \
  'if-absent-skip 2' \
  '$ CONDA_PREFIX' 'set CUDA_HOME' \
  '$ CONDA_PREFIX' 'default CUDA_HOME' \
  '=8.0' 'set TORCH_CUDA_ARCH_LIST' \
  '$ HOME' '=/.cache/envbuild-jit/' '$ USER' '=/x86_64-haswell-b67d5b8ffb5190f3/torch_extensions' 'set TORCH_EXTENSIONS_DIR' \
  '$ HOME' '=/.cache/envbuild-jit/' '$ USER' '=/x86_64-haswell-b67d5b8ffb5190f3/torchinductor' 'set TORCHINDUCTOR_CACHE_DIR' \
  '$ HOME' '=/.cache/envbuild-jit/' '$ USER' '=/x86_64-haswell-b67d5b8ffb5190f3/triton' 'set TRITON_CACHE_DIR' \
  '$ HOME' '=/.cache/envbuild-jit/' '$ USER' '=/x86_64-haswell-b67d5b8ffb5190f3/cupy' 'set CUPY_CACHE_DIR' \
  '=1' 'set PYTHONNOUSERSITE' \
)

# csh has no functions, so one loop reads the words above. "=TEXT" and "$ NAME" build a value,
# which the next "ACTION NAME" uses. Each text starts with "=", so that none reads as syntax.

# First undo the last activation, from the _ENVBUILD_ variables that deactivate.sh describes.
if ( $?_ENVBUILD_CHANGED ) then
  foreach _envbuild_name ( $_ENVBUILD_CHANGED )
    eval 'set _envbuild_is_set = $?'$_envbuild_name' _envbuild_was_set = $?_ENVBUILD_OLD_'$_envbuild_name
    eval 'set _envbuild_left = "="$_ENVBUILD_NEW_'$_envbuild_name':q'
    set _envbuild_value = '='
    if ( $_envbuild_is_set ) eval 'set _envbuild_value = "="$'$_envbuild_name':q'
    if ( $_envbuild_value:q == $_envbuild_left:q ) then
      if ( $_envbuild_was_set ) then
        eval 'setenv '$_envbuild_name' $_ENVBUILD_OLD_'$_envbuild_name':q'
      else
        unsetenv $_envbuild_name
      endif
      set _envbuild_is_set = 0
    endif
    @ _envbuild_count = 1
    while ( 1 )
      set _envbuild_added = _ENVBUILD_ADD${_envbuild_count}_$_envbuild_name
      eval 'set _envbuild_found = $?'$_envbuild_added
      if ( ! $_envbuild_found ) break
      eval 'set _envbuild_entry = "="$'$_envbuild_added':q'
      unsetenv $_envbuild_added
      @ _envbuild_count ++
      if ( ! $_envbuild_is_set ) continue
      if ( $_envbuild_entry:q =~ =:* ) then
        set _envbuild_words = ( ${_envbuild_entry:s/://:q} "remove $_envbuild_name" $_envbuild_words:q )
      else
        set _envbuild_words = ( ${_envbuild_entry:s/ //:q} "remove-flags $_envbuild_name" $_envbuild_words:q )
      endif
    end
    unsetenv _ENVBUILD_OLD_$_envbuild_name _ENVBUILD_NEW_$_envbuild_name _ENVBUILD_PRIVATE_$_envbuild_name
  end
  unsetenv _ENVBUILD_CHANGED
endif

set _envbuild_next = '=' _envbuild_exists = 0 _envbuild_changed = ( )
while ( $#_envbuild_words )
  set _envbuild_word = $_envbuild_words[1]:q
  shift _envbuild_words
  if ( $_envbuild_word:q =~ =* ) then
    set _envbuild_next = $_envbuild_next:q${_envbuild_word:s/=//:q}
    continue
  endif
  set _envbuild_word = ( $_envbuild_word:x '' )
  set _envbuild_action = $_envbuild_word[1]:q _envbuild_name = "$_envbuild_word[2]"
  set _envbuild_value = '=' _envbuild_is_set = 0
  if ( "$_envbuild_name" =~ [A-Za-z_]* ) eval 'set _envbuild_is_set = $?'$_envbuild_name
  if ( $_envbuild_is_set ) eval 'set _envbuild_value = "="$'$_envbuild_name':q'
  if ( $_envbuild_action:q == '$' ) then
    set _envbuild_next = $_envbuild_next:q${_envbuild_value:s/=//:q}
    continue
  endif
  set _envbuild_entry = $_envbuild_next:q _envbuild_next = '='

  if ( $_envbuild_action == look ) then
    if ( $_envbuild_entry:q !~ =/* ) continue
    if ( -e ${_envbuild_entry:s/=//:q} ) set _envbuild_exists = 1
    continue
  else if ( $_envbuild_action == if-absent-skip ) then
    if ( ! $_envbuild_exists ) repeat $_envbuild_name shift _envbuild_words
    set _envbuild_exists = 0
    continue
  else if ( $_envbuild_action == capture ) then
    set _envbuild_bash = bash
    if ( -x /bin/bash ) set _envbuild_bash = /bin/bash
    alias _envbuild_capture '$_envbuild_bash --norc -p -c $_envbuild_library:q${_envbuild_entry:s/=//:q}'
    foreach _envbuild_word ( "`_envbuild_capture || :`" )
      set _envbuild_lines = ( $_envbuild_lines:q ${_envbuild_word:as//\
/:q} )
    end
    set _envbuild_words = ( $_envbuild_lines:q $_envbuild_words:q ) _envbuild_lines = ( )
    unalias _envbuild_capture
    continue
  else if ( $_envbuild_action == default && $_envbuild_value:q != '=' ) then
    continue
  else if ( $_envbuild_action == set || $_envbuild_action == default ) then
    set _envbuild_value = $_envbuild_entry:q
  else
    if ( $_envbuild_entry:q == '=' ) continue
    # With slashes as separators, :t is a list's last item and :h is the rest.
    set _envbuild_list = ${_envbuild_value:as%/%%:q} _envbuild_run = ${_envbuild_entry:as%/%%:q}
    if ( $_envbuild_action =~ *flags ) then
      set _envbuild_separator = ' '
      set _envbuild_list = ${_envbuild_list:as% %/%:q} _envbuild_run = ${_envbuild_run:as% %/%:q}
    else
      set _envbuild_separator = ':'
      set _envbuild_list = ${_envbuild_list:as%:%/%:q} _envbuild_run = ${_envbuild_run:as%:%/%:q}
    endif
    set _envbuild_list = ${_envbuild_list:s%=%=/%:q} _envbuild_run = ${_envbuild_run:s%=%=/%:q}
    set _envbuild_kept = '=' _envbuild_found = 0
    while ( $_envbuild_list:q != '=' )
      set _envbuild_head = $_envbuild_list:q _envbuild_left = $_envbuild_run:q
      while ( $_envbuild_left:q != '=' && $_envbuild_head:q != '=' && x$_envbuild_left:t:q == x$_envbuild_head:t:q )
        set _envbuild_head = $_envbuild_head:h:q _envbuild_left = $_envbuild_left:h:q
      end
      if ( $_envbuild_left:q == '=' ) then
        set _envbuild_list = $_envbuild_head:q _envbuild_found = 1
      else
        set _envbuild_kept = '='$_envbuild_separator:q$_envbuild_list:t:q${_envbuild_kept:s/=//:q}
        set _envbuild_list = $_envbuild_list:h:q
      endif
    end
    if ( $_envbuild_found ) then
      if ( $_envbuild_action == append ) continue
      set _envbuild_value = ${_envbuild_kept:as%%/%:q}
      if ( $_envbuild_action =~ *flags ) then
        set _envbuild_value = ${_envbuild_value:s/ //:q}
      else
        set _envbuild_value = ${_envbuild_value:s/://:q}
      endif
    endif
    if ( $_envbuild_action =~ remove* ) then
      setenv $_envbuild_name ${_envbuild_value:s/=//:q}
      continue
    endif
    @ _envbuild_count = 0
    while ( ! $_envbuild_found )
      @ _envbuild_count ++
      set _envbuild_added = _ENVBUILD_ADD${_envbuild_count}_$_envbuild_name
      eval 'set _envbuild_found = $?'$_envbuild_added
      if ( ! $_envbuild_found ) setenv $_envbuild_added $_envbuild_separator:q${_envbuild_entry:s/=//:q}
      @ _envbuild_found = ! $_envbuild_found
    end
    if ( $_envbuild_value:q == '=' ) then
      set _envbuild_value = $_envbuild_entry:q
    else if ( $_envbuild_action == append ) then
      set _envbuild_value = $_envbuild_value:q$_envbuild_separator:q${_envbuild_entry:s/=//:q}
    else
      set _envbuild_value = $_envbuild_entry:q$_envbuild_separator:q${_envbuild_value:s/=//:q}
    endif
  endif

  if ( " $_envbuild_changed " !~ *" $_envbuild_name "* ) then
    set _envbuild_changed = ( $_envbuild_changed $_envbuild_name )
    setenv _ENVBUILD_CHANGED "$_envbuild_changed"
    if ( $_envbuild_is_set ) eval 'setenv _ENVBUILD_OLD_'$_envbuild_name' $'$_envbuild_name':q'
  endif
  setenv $_envbuild_name ${_envbuild_value:s/=//:q}
  setenv _ENVBUILD_NEW_$_envbuild_name ${_envbuild_value:s/=//:q}
end
unset _envbuild_*
