# Written by envbuild, format 1. Source this file; do not edit it.
set _envbuild_words = ( \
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

set _envbuild_next = '=' _envbuild_passed = 0 _envbuild_changed = ( )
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

  if ( $_envbuild_action == exists ) then
    if ( $_envbuild_entry:q !~ =/* ) continue
    if ( -e ${_envbuild_entry:s/=//:q} ) set _envbuild_passed = 1
    continue
  else if ( $_envbuild_action == program ) then
    if ( -X ${_envbuild_entry:s/=//:q} ) set _envbuild_passed = 1
    continue
  else if ( $_envbuild_action == empty || $_envbuild_action == zero ) then
    if ( $_envbuild_entry:q == '=' || $_envbuild_action$_envbuild_entry:q == 'zero=0' ) set _envbuild_passed = 1
    continue
  else if ( $_envbuild_action =~ skip-if-* ) then
    if ( $_envbuild_action == skip-if-$_envbuild_passed ) repeat $_envbuild_name shift _envbuild_words
    set _envbuild_passed = 0
    continue
  else if ( $_envbuild_action == say ) then
    /bin/sh -c 'printf "envbuild: %s\n" "${0#=}" >&2' $_envbuild_entry:q
    continue
  else if ( $_envbuild_action == put ) then
    setenv $_envbuild_name ${_envbuild_entry:s/=//:q}
    continue
  else if ( $_envbuild_action == drop || ( $_envbuild_action == unset && ! $_envbuild_is_set ) ) then
    unsetenv $_envbuild_name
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
  else if ( $_envbuild_action =~ *set || $_envbuild_action == default ) then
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
  if ( $_envbuild_action == unset ) unsetenv $_envbuild_name
end
unset _envbuild_*
# checksum: f0c079943d6905e62374ccb1c1762748
