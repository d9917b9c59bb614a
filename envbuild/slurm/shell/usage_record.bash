# This record keeps `envbuild gc` from the generation while the job waits and runs.
{ true >| "$usage_record"; } 2>/dev/null || :
trap '(($? > 128)) || rm -f -- ${finished_record:+"$finished_record"} 2>/dev/null || :' EXIT
