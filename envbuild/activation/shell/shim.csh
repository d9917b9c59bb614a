set _envbuild_program = @PROGRAM@
set _envbuild_status = 1 _envbuild_newline = '\
'
alias _envbuild_ask 'exec /bin/sh -c $_envbuild_program:q" && echo set _envbuild_status = 0"'
eval "`_envbuild_ask`"
eval "unalias _envbuild_ask; unset _envbuild_*; ( exit $_envbuild_status )"
