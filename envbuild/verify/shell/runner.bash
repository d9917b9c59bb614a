# The runner of envbuild's runtime checks. It needs only bash 4.2 and coreutils.
#
# envbuild/verify/runtime.py joins four parts into one script: this runner, the settings, which it
# describes, the checks, and a call for each check that applies. With --prove, the script also
# fails if a check could not run here for want of more than a GPU.

set +eu # SHELLOPTS or BASH_ENV may have set them.
# This script's variables are in lower case. The caller's of that kind are kept for the programs.
_envbuild_callers=()
for _envbuild_name in $(compgen -e -X '![[:lower:]]*'); do
  _envbuild_callers+=("$_envbuild_name=${!_envbuild_name}")
  unset "$_envbuild_name"
done

# A probe's exit status when it finds nothing to probe with.
NOTHING_TO_PROBE=77
# An import can take a gigabyte, and login nodes limit a user's memory.
MOST_AT_ONCE=4
failures=0
doubts=0

# ---- Starting and ending

begin() {
  must_prove=
  [[ ${1-} != --prove ]] || must_prove=1
  as_records=${ENVBUILD_CHECK_RECORDS-}
  record start
  unset ENVBUILD_CHECK_RECORDS PYTHONPATH PYTHONHOME
  # With a scheduler's variables, an MPI library would join the caller's job.
  unset "${!SLURM_@}" "${!PMI_@}" "${!PMIX_@}" "${!PBS_@}" "${!LSB_@}" "${!OMPI_COMM_WORLD_@}"
  export PYTHONDONTWRITEBYTECODE=1 PYTHONNOUSERSITE=1
  ulimit -c 0
  [[ -d ${TMPDIR-} && -w ${TMPDIR-} ]] || unset TMPDIR
  scratch=$(mktemp -d) || exit
  program= watchdog= lanes=()
  loaded_files=${loaded_files:-$(mktemp -d "$scratch/XXXXXX")}
  trap clean_up EXIT
  trap 'exit 130' HUP INT TERM
}

conclude() {
  local verdict="none failed" status=0
  if ((failures)); then
    verdict="$failures failed" status=1
  elif [[ -n $must_prove ]] && ((doubts)); then
    verdict="none failed, but this host cannot prove the environment" status=1
  fi
  record end
  [[ -n $as_records ]] || echo "Checks: $verdict"
  exit "$status"
}

clean_up() {
  end_attempt
  ((${#lanes[@]} == 0)) || { kill "${lanes[@]}"; wait "${lanes[@]}"; }
  chmod -R u+rwX "$scratch"
  rm -rf "$scratch"
} 2> /dev/null

# ---- Reporting

# Count and print one result.
# Arguments: the check, its status, the message, the remedy, and the path that a waiver matches.
# The status `unproven` is a skip that another host could have avoided.
report() {
  local check=$1 status=$2 message=$3 remedy=${4-} path=${5-} waived= is_unproven=
  if [[ $status == failed && -n $how_to_finish && ! -e $finished_mark ]]; then
    remedy=$how_to_finish # Until then, a failure says nothing about the recipe.
  fi
  case $status in failed | warning | unproven) waived=$(waiver_reason "$check" "$path") ;; esac
  if [[ $status == unproven ]]; then
    status=skipped
    [[ -n $waived ]] || is_unproven=1 doubts=$((doubts + 1))
  elif [[ -n $waived ]]; then
    status=warning
  elif [[ $status == failed ]]; then
    failures=$((failures + 1))
  fi
  if [[ -n $as_records ]]; then
    record result "$check" "$status" "$message" "$remedy" "$path" "$waived"
    [[ -z $is_unproven ]] || record unproven
  else
    printf '%s: %s: %s\n' "$check" "$status" "$message"
    [[ -z $waived ]] || printf '  waived: %s\n' "$waived"
    [[ -z $remedy ]] || printf '  remedy: %s\n' "$remedy"
  fi
}

# Print the reason of the first waiver for a check and a path.
waiver_reason() {
  local at pattern
  for at in "${!waiver_checks[@]}"; do
    # As for the static checks, only *, ? and [...] have a meaning, and only ! negates.
    pattern=${waiver_paths[at]//\\/\\\\}
    pattern=${pattern//\(/\\(} pattern=${pattern//\[^/[\\^}
    # A command may hold brackets, so it also matches as it is typed.
    if [[ $1 == "${waiver_checks[at]}" && ($2 == "${waiver_paths[at]}" || $2 == $pattern) ]]; then
      printf %s "${waiver_reasons[at]}"
      return
    fi
  done
}

# Print a line for envbuild to read, if it has asked for those: fields between tabs.
record() {
  [[ -n $as_records ]] || return 0
  local field line=envbuild-check
  for field in "$@"; do
    field=${field//'%'/%25}
    field=${field//$'\n'/%0A}
    line+=$'\t'${field//$'\t'/%09}
  done
  printf '\n%s\n' "$line"
}

# ---- Running programs

# Run a program or a function in the activated environment and an empty directory.
# Sets `output`, and `code` to the exit status, or to `late` if the time limit ended it.
attempt() {
  local work
  work=$(mktemp -d "$scratch/XXXXXX")
  # Job control gives each job a process group, so that all it starts can be ended with it.
  set -m
  # A file, since a pipe stays open for as long as any daemon that the program starts.
  (cd "$work" && run_activated "$@") < /dev/null > "$work.output" 2>&1 &
  program=$!
  (sleep "$time_limit" && : > "$work.late" && end_program) < /dev/null > /dev/null &
  watchdog=$!
  set +m
  wait "$program"
  code=$?
  end_attempt
  [[ ! -e $work.late ]] || code=late
  output=$(tail -c 65536 "$work.output" || cat "$work.output")
} 2> /dev/null

# Activate this subshell, and run a command. The runner's own shell is never activated, so that
# no package's hook or program can change what it does.
run_activated() {
  local _envbuild_command=("$@") _envbuild_home=$prefix _envbuild_is_ours=$made_by_envbuild
  declare -F -- "$1" > /dev/null || _envbuild_command=(exec "$@")
  set --
  unset $(compgen -v -X '![[:lower:]]*')
  ((${#_envbuild_callers[@]} == 0)) || export "${_envbuild_callers[@]}"
  if [[ -n $_envbuild_is_ours ]]; then
    . "$_envbuild_home/activate.sh" || exit
  else # The least of `conda activate`.
    export CONDA_PREFIX=$_envbuild_home PATH=$_envbuild_home/bin:$PATH
    for _envbuild_hook in "$_envbuild_home"/etc/conda/activate.d/*.sh; do
      . "$_envbuild_hook" > /dev/null 2>&1
    done
  fi
  "${_envbuild_command[@]}"
}

end_attempt() {
  [[ -n $program ]] || return 0
  kill -KILL -- "-$watchdog"
  wait "$watchdog"
  end_program
  program=
}

# mpirun puts its ranks in groups of their own, and ends them only if it is asked first.
end_program() {
  local tenths
  kill -TERM -- "-$program" || return 0
  for ((tenths = 0; tenths < 20; tenths++)); do
    kill -0 "$program" || break
    sleep 0.1
  done
  kill -KILL -- "-$program"
}

# Call a function with each of the arguments after it, several at once. They report in order.
side_by_side() {
  local jobs cores lane job counts
  jobs=$(mktemp -d "$scratch/XXXXXX")
  cores=$(OMP_NUM_THREADS= OMP_THREAD_LIMIT= nproc 2> /dev/null) || cores=1
  for ((lane = 0; lane < cores && lane < MOST_AT_ONCE && lane < $# - 1; lane++)); do
    take_jobs "$@" &
    lanes+=($!)
  done
  ((${#lanes[@]} == 0)) || wait "${lanes[@]}"
  lanes=()
  for ((job = 2; job <= $#; job++)); do
    cat "$jobs/$job/reports"
    if read -ra counts < "$jobs/$job/counts"; then
      failures=$((failures + counts[0])) doubts=$((doubts + counts[1]))
    else
      report commands failed "a process of the checks was killed"
    fi
  done 2> /dev/null
}

# Be one lane of `side_by_side`. A job belongs to the lane that makes its directory.
take_jobs() {
  local job
  # The signal may come twice: to the whole group, and from `clean_up`.
  trap 'trap "" HUP TERM; end_attempt 2> /dev/null; exit 130' HUP TERM
  for ((job = 2; job <= $#; job++)); do
    mkdir "$jobs/$job" 2> /dev/null || continue
    failures=0 doubts=0
    "$1" "${!job}" > "$jobs/$job/reports"
    echo "$failures $doubts" > "$jobs/$job/counts"
  done
}

# Attempt a function, and set `answer` to what it prints, without what activation printed.
ask() {
  attempt print_answer "$@"
  answer=
  [[ $output != *'<answer>'* ]] || answer=${output##*'<answer>'}
}

print_answer() {
  printf '<answer>'
  "$@" 2> /dev/null
}

# ---- Judging the last attempt

# Report it as passed, as failed, or as skipped if it lacked what only the nodes have.
# Arguments: the check, what was attempted, the remedy, the path.
judge() {
  local check=$1 what=$2 path=$4 external
  if [[ $code == 0 ]]; then
    report "$check" passed "$what" "" "$path"
  elif lacked_a_gpu; then
    report "$check" skipped "$what needs a GPU driver, and this host has none" "$on_a_node" "$path"
  elif wanted_a_display; then
    report "$check" skipped "$what needs a display, and has none here$(last_lines 1)" \
      "check it on a node with a display and its libraries, or choose a headless build" "$path"
  elif find_missed_external; then
    report "$check" unproven "$what failed without $external, which this host cannot see" \
      "$where_it_is" "$path"
  else
    fail "$@"
  fi
}

# Report it as failed, with how it ended and its last lines. The arguments are those of `judge`.
fail() {
  local ending="exited with status $code" remedy=$3 signal
  if [[ $code == late ]]; then
    ending="did not finish within $time_limit s"
    remedy='if it is only slow, raise `checks.timeout` in the recipe'
  elif ((code > 128 && code < 160)) && signal=$(kill -l "$code" 2> /dev/null) && [[ -n $signal ]]; then
    ending="died of SIG$signal"
    if [[ $signal == ILL ]]; then
      ending+=" (illegal instruction), most likely a CPU mismatch"
      remedy="choose builds for this CPU, or run on the nodes that they were built for"
    fi
  fi
  report "$1" failed "$2 $ending$(last_lines 8)" "$remedy" "${4-}"
}

# Print the last lines of the output, each indented after a line break.
last_lines() {
  local lines text=${output#"${output%%[![:space:]]*}"}
  [[ -n $text ]] || return 0
  text=${text//$'\r\n'/$'\n'} text=${text%$'\r'}
  mapfile -t lines <<< "${text//$'\r'/$'\n'}"
  ((${#lines[@]} <= $1)) || lines=("${lines[@]: -$1}")
  printf '\n  %s' "${lines[@]}"
}

# Whether its last words were about a missing X server, or the libraries that come with one.
wanted_a_display() {
  local no_display="(connect to|open|acquire) (an? |the )?(x server|x connection|display)([^[:alnum:]._]|[.]?$|[.] )"
  no_display+="|no display name|bad display name|no [$]display|keyerror: 'display'"
  local said library
  said=$(last_lines 8)
  [[ $code != late ]] || return 1
  for library in "${display_libraries[@]}"; do
    [[ $(last_lines 3) != *"$library: cannot open shared object file"* ]] || return 0
  done
  [[ ${said,,} =~ $no_display ]]
}

# Set `external` to the label of one that this host lacks, and that could explain the failure.
# A carried script is run where the externals should be, so there their lack is a failure.
find_missed_external() {
  [[ -z $is_carried ]] && ((${#external_labels[@]})) || return 1
  local no_library=": cannot open shared object file" text before libraries=() at
  text=$(last_lines 8)
  while [[ $text == *"$no_library"* ]]; do
    before=${text%%"$no_library"*}
    libraries+=("${before##*[[:space:]:\'\"]}")
    text=${text:${#before}+1}
  done
  for at in "${!external_labels[@]}"; do
    # A shell exits 127 for want of a program. So does the loader, but it names a library.
    if [[ $code == 127 && $output != *"$no_library"* ]] || may_supply "$at" "${libraries[@]}"; then
      external=${external_labels[at]}
      sees_external "$at" || return 0
    fi
  done
  return 1
}

# ---- What this host has

# Whether programs that run here get an external, given by its index: its prefix, or its module.
sees_external() {
  local code output patterns
  if [[ -z ${external_prefixes[$1]} ]]; then
    attempt module_loads "${external_modules[$1]}"
    [[ $code == 0 ]]
  else
    read -ra patterns <<< "${external_signs[$1]}"
    [[ -d ${external_prefixes[$1]} ]] || return
    ((${#patterns[@]} == 0)) || first_match "" "${patterns[@]}" > /dev/null
  fi
}

# Whether one of the site's modules is loaded, or can be.
module_loads() {
  [[ :${LOADEDMODULES-}: != *:"$1"[:/]* ]] || return 0
  local commands
  commands=$("${LMOD_CMD:-${MODULES_CMD:-modulecmd}}" bash load "$1") && eval "$commands"
}

# Whether an external, given by its index, may supply one of the libraries that follow.
may_supply() {
  local root=${external_roots[$1]} library pattern patterns
  read -ra patterns <<< "${external_libraries[$1]:-*}"
  for library in "${@:2}"; do
    [[ -z $root || $library != "$root"/* ]] || return 0
    for pattern in "${patterns[@]}"; do
      [[ ${library##*/} != $pattern ]] || return 0
    done
  done
  return 1
}

# Print the first existing path in a directory that one of the patterns after it matches.
first_match() {
  local pattern path
  for pattern in "${@:2}"; do
    for path in "$1"/$pattern; do
      [[ ! -e $path ]] || { printf %s "$path"; return 0; }
    done
  done
  return 1
}

in_site_packages() {
  local folder
  for folder in "${site_packages[@]}"; do
    first_match "$folder" "$1" > /dev/null && return
  done
  return 1
}
