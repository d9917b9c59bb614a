# The runtime checks but `imports` and `gpus`. Each runs programs with `attempt`, and ends in
# `report`, `judge` or `fail`.

python=$prefix/bin/python

# ---- A carried script begins with these, which envbuild otherwise settles for itself.

require_activation() {
  attempt print_variable ENVBUILD_PREFIX
  [[ $code != 0 ]] || return 0
  report paths failed "the environment cannot be activated$(last_lines 8)" "$on_a_node"
  conclude
}

require_externals() {
  [[ -n $must_prove ]] || return 0
  local at
  for at in "${!external_labels[@]}"; do
    sees_external "$at" || report_unseen externals "$at"
  done
}

# Arguments: a component, and the variable that its script sets.
require_oneapi() {
  [[ -n $must_prove ]] || return 0
  ask print_variable "$2"
  [[ -n $answer ]] || report oneapi unproven "this host has no oneAPI $1" "$on_a_node"
}

# Arguments: the check, and the index of an external.
report_unseen() {
  report "$1" unproven "this host cannot see ${external_labels[$2]}" "$where_it_is"
}

print_variable() {
  printf %s "${!1-}"
}

# ---- commands: each of the recipe's `checks.commands`

check_command() {
  attempt bash -c "$1"
  judge commands "\`$1\`" 'add what the command needs to the recipe, or mend `checks.commands`' "$1"
}

# ---- libaio: compile, link and run a program against the environment's own copy

check_libaio() {
  local how error reason library seen=$'io_setup gave (-?[0-9]+) \\(([^)]*)\\) from ([^\n]*)'
  local remedy="make sure that the environment has include/libaio.h and lib/libaio.so, and that"
  remedy+=" nothing replaces CPATH, LIBRARY_PATH or LD_RUN_PATH, or puts another libaio on"
  remedy+=" LD_LIBRARY_PATH"
  # DeepSpeed's own test passes the flags, and the build that follows it does not.
  for how in "with CFLAGS and LDFLAGS" "as a JIT build does"; do
    attempt build_and_run "$probes/use_libaio.c" "$how"
    if [[ $code == "$NOTHING_TO_PROBE" ]]; then
      report libaio unproven "there is no working C compiler" \
        "load a compiler module, or add c-compiler to the recipe"
      return
    elif [[ $code != 0 || ! $output =~ $seen ]]; then
      fail libaio "building and running with -laio, $how," "$remedy"
      return
    fi
    error=${BASH_REMATCH[1]#-} reason=${BASH_REMATCH[2]} library=${BASH_REMATCH[3]}
    if [[ $(readlink -f "$library") != "$(readlink -f "$prefix")"/* ]]; then
      report libaio failed "a program built $how loads $library, not the environment's libaio" \
        "$remedy"
      return
    fi
  done
  if ((error == 0)); then
    report libaio passed "a program builds and runs with this environment's libaio"
  else
    remedy="try again on a compute node"
    ((error != 11)) || remedy="raise fs.aio-max-nr" # EAGAIN
    report libaio warning "libaio links and loads, but this kernel refuses io_setup: $reason" \
      "$remedy"
  fi
}

# Arguments: a source file, and how to build it.
build_and_run() {
  local compiler
  echo 'int main(void) { return 0; }' > empty.c
  for compiler in "${CC-}" cc gcc ""; do
    [[ -n $compiler ]] && $compiler empty.c -o empty 2> /dev/null && break
  done
  [[ -n $compiler ]] || exit "$NOTHING_TO_PROBE"
  [[ $2 == *CFLAGS* ]] || local CFLAGS= LDFLAGS=
  $compiler $CFLAGS "$1" $LDFLAGS -laio -o probe && exec ./probe
}

# ---- mpi: two ranks on this host must form one job of size two

mpi_libraries=('lib/libmpi.so*' 'lib64/libmpi.so*' 'lib/release/libmpi.so*')
without_launcher="with the site's own MPI, try two ranks through \`envbuild job\`"

# Arguments: directories that may hold the environment's MPI.
check_own_mpi() {
  local root launcher= library=
  for root in "$@"; do
    launcher=${launcher:-$(first_match "$root" bin/mpirun bin/mpiexec)}
    library=${library:-$(first_match "$root" "${mpi_libraries[@]}")}
  done
  if [[ -z $launcher ]]; then
    report mpi skipped "the environment has no mpirun" "$without_launcher"
  else
    start_ranks "$launcher" "$library"
  fi
}

# For a oneAPI that only activation finds. Argument: the variable that names its MPI.
check_oneapi_mpi() {
  ask print_variable "$1"
  check_own_mpi ${answer:+"$answer"} "$prefix"
}

# Another MPI that this host happens to have is never taken.
# Arguments: the external's index, its name, its implementation, and its library directories.
check_external_mpi() {
  local root=${external_prefixes[$1]} kind=$3 folder launcher library=
  if ! sees_external "$1"; then
    report_unseen mpi "$1"
    return
  elif [[ -n $root ]]; then
    # Debian installs MPIs side by side, and `mpiexec` is whichever the admin prefers.
    launcher=$(first_match "$root" "bin/mpiexec.$kind" bin/mpirun bin/mpiexec)
    for folder in "${@:4}"; do
      library=${library:-$(first_match "$folder" "lib$kind.so*" 'libmpi.so*' 'release/libmpi.so*')}
    done
  else
    ask print_launcher
    launcher=$answer
    library=$(first_match "${launcher%/*/*}" "${mpi_libraries[@]}")
  fi
  if [[ -z $launcher ]]; then # Some sites start ranks with srun alone.
    report mpi skipped "${external_labels[$1]} has no mpirun" "$without_launcher"
  elif [[ -n $kind && $kind != openmpi ]] && is_open_mpi "$launcher"; then
    report mpi failed "the external $2 is declared as $kind, and $launcher is Open MPI's" \
      "correct the external's \`kind\` or \`prefix\`"
  else
    start_ranks "$launcher" "$library"
  fi
}

print_launcher() {
  type -P mpirun || type -P mpiexec
}

is_open_mpi() {
  attempt "$1" --version
  [[ $output == *"Open MPI"* || $output == *OpenRTE* ]]
}

# Start two ranks through Horovod and through mpi4py, or else through the library itself.
# Arguments: the launcher, and the library if there is one.
start_ranks() {
  local launch=("$1") bindings=() interpreter=$python at binding
  [[ -e $python ]] || interpreter=$spare_python
  for at in "${!horovod_bindings[@]}"; do
    in_site_packages "${horovod_patterns[at]}" && bindings=("${horovod_bindings[at]}") && break
  done
  ! in_site_packages mpi4py || bindings+=(mpi4py)
  ((${#bindings[@]})) || bindings=("$2")
  if [[ -z ${bindings[0]} ]]; then
    report mpi skipped "there is no Python binding and no libmpi to run"
    return
  elif [[ -z $interpreter ]]; then
    report mpi skipped "the environment has no Python to run the ranks"
    return
  fi
  ! is_open_mpi "$1" || launch+=(--allow-run-as-root --oversubscribe --bind-to none)
  for binding in "${bindings[@]}"; do
    # Each launcher is kept to this host. Open MPI insists on finding an ssh that it will not use.
    OMPI_MCA_plm_rsh_agent=false OMPI_MCA_mpi_yield_when_idle=1 HYDRA_LAUNCHER=fork \
      I_MPI_HYDRA_BOOTSTRAP=fork I_MPI_FABRICS=shm \
      attempt "${launch[@]}" -n 2 "$interpreter" "$probes/report_rank.py" "$binding"
    judge_ranks "${binding##*/}"
  done
}

# Argument: the binding's name.
judge_ranks() {
  local remedy="keep one MPI in the recipe, and choose the builds that were made for it"
  local rank='<(rank [0-9]+ of [0-9]+)>' rest=$output seen=
  while [[ $rest =~ $rank ]]; do
    seen+=${seen:+ and }${BASH_REMATCH[1]}
    rest=${rest#*"${BASH_REMATCH[0]}"}
  done
  if [[ $output == *"<nothing to probe>"* ]]; then
    report mpi skipped "$1 was built without MPI" "" "$1"
  elif [[ $code != 0 ]]; then
    fail mpi "a run of two ranks through $1" "$remedy" "$1"
  elif [[ $seen == "rank 0 of 2 and rank 1 of 2" || $seen == "rank 1 of 2 and rank 0 of 2" ]]; then
    report mpi passed "two ranks form one job of size 2 through $1" "" "$1"
  else
    report mpi failed \
      "two ranks through $1 did not form one job of size 2: they reported ${seen:-nothing}" \
      "$remedy" "$1"
  fi
}

# ---- jit: a lock file that a killed build left would hang PyTorch's next one

check_jit() {
  local cache lock folder is_clean=1
  ask print_extensions_directory
  if [[ $code != 0 ]]; then
    fail jit activation "$how_to_restore"
    return
  fi
  cache=$answer
  # PyTorch's own layout has one more level than a directory that is named to it.
  for lock in "$cache"/*/lock "$cache"/*/*/lock; do
    [[ -e $lock ]] && ! is_held_open "$lock" || continue
    folder=${lock%/lock} is_clean=
    report jit warning "$lock is stale ($(age "$lock") old): loading ${folder##*/} will hang" \
      "unless another node is building it, run: rm $(printf %q "$lock")" "$lock"
  done
  [[ -z $is_clean ]] || report jit passed "no stale lock file in $cache"
}

print_extensions_directory() {
  printf %s "${TORCH_EXTENSIONS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/torch_extensions}"
}

# PyTorch keeps the lock file open for as long as it builds.
is_held_open() {
  local wanted process
  wanted=$(readlink -f "$1")
  for process in /proc/[0-9]*; do
    [[ -r $process/fd ]] || continue
    [[ $'\n'$(readlink "$process"/fd/*)$'\n' != *$'\n'"$wanted"$'\n'* ]] || return 0
  done
  return 1
} 2> /dev/null

age() {
  local minutes=$((($(date +%s) - $(date -r "$1" +%s || date +%s)) / 60))
  ((minutes == 1)) && echo "1 minute" || echo "$((minutes > 0 ? minutes : 0)) minutes"
} 2> /dev/null
