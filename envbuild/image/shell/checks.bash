# The runtime checks, for a node that has no envbuild. They need only bash and coreutils.
# `prefix`, `time_limit` and `waivers` are set above, and the checks that apply are called below.

probes=$prefix/.envbuild/probes
python=$prefix/bin/python
nothing_to_probe=77
on_a_node="run these checks on a compute node"
failures=0
doubts=0

# A line for envbuild to read: fields between tabs.
record() {
  local field line=envbuild-check
  for field in "$@"; do
    field=${field//'%'/%25}
    field=${field//$'\n'/%0A}
    line+=$'\t'${field//$'\t'/%09}
  done
  printf '\n%s\n' "$line"
}

# Arguments: the check, its status, the message, the remedy, and what a waiver would match.
# The status "unproven" is a skip that another node could have avoided.
report() {
  local check=$1 status=$2 message=$3 remedy=${4-} path=${5-} waived='' at
  if [[ $status == failed || $status == warning || $status == unproven ]]; then
    for ((at = 0; at < ${#waivers[@]}; at += 3)); do
      if [[ ${waivers[at]} == "$check" && ($path == "${waivers[at + 1]}" || $path == ${waivers[at + 1]}) ]]; then
        status=warning waived=${waivers[at + 2]}
        break
      fi
    done
  fi
  if [[ $status == unproven ]]; then
    status=skipped doubts=$((doubts + 1))
  elif [[ $status == failed ]]; then
    failures=$((failures + 1))
    if [[ -z $must_prove && -e $prefix/.envbuild/finish.sh && ! -e $prefix/.envbuild/finish-ended ]]; then
      remedy="the image has steps left: build it on the target, or run $prefix/.envbuild/finish.sh"
    fi
  fi
  if [[ -n $as_records ]]; then
    record result "$check" "$status" "$message" "$remedy" "$path" "$waived"
  else
    printf '%s: %s: %s\n' "$check" "$status" "$message"
    [[ -z $waived ]] || printf '  waived: %s\n' "$waived"
    [[ -z $remedy ]] || printf '  remedy: %s\n' "$remedy"
  fi
}

# Runs a program in an empty directory. Sets `code`, `output` and `lines`.
attempt() {
  local limit=()
  type -P timeout > /dev/null && limit=(timeout -k 5 "$time_limit")
  rm -rf "$scratch/work" && mkdir "$scratch/work"
  # A file, since a pipe stays open for as long as any daemon that the program starts.
  { (cd "$scratch/work" && exec "${limit[@]}" "$@") < /dev/null > "$scratch/output" 2>&1; } 2> /dev/null
  code=$?
  mapfile -t lines < "$scratch/output"
  printf -v output '%s\n' "${lines[@]}"
}

last_lines() {
  ((${#lines[@]})) && printf '\n  %s' "${lines[@]:$((${#lines[@]} > $1 ? ${#lines[@]} - $1 : 0))}"
}

# Arguments: the check, what was attempted, the remedy, the path.
fail() {
  local ending="exited with status $code" remedy=$3 signal
  if ((code == 124)); then
    ending="did not finish within $time_limit s"
    remedy='if it is only slow, raise `checks.timeout` in the recipe'
  elif ((code > 128)) && signal=$(kill -l "$code" 2> /dev/null); then
    ending="died of SIG$signal"
    [[ $signal != ILL ]] || remedy="choose builds for this CPU, or run on the nodes that they were built for"
  fi
  report "$1" failed "$2 $ending$(last_lines 8)" "$remedy" "${4-}"
}

has_gpu() {
  [[ $(nvidia-smi -L 2> /dev/null) == *GPU* ]]
}

judge() {
  local no_driver='lib(cuda|nvidia-ml|ze_loader)\.so[.0-9]*: cannot open|no NVIDIA driver|[Nn]o CUDA GPUs are|no CUDA-capable'
  if ((code == 0)); then
    report "$1" passed "$2" "" "$4"
  elif ((code != 124)) && [[ $(last_lines 3) =~ $no_driver ]] && ! has_gpu; then
    report "$1" skipped "$2 needs a GPU driver, and there is none here" "$on_a_node" "$4"
  else
    fail "$@"
  fi
}

# Arguments: an external's name, its prefix and its module.
need_external() {
  [[ -n $must_prove ]] || return 0
  if [[ -n $2 ]]; then
    [[ -d $2 ]] && return
  elif (. "$prefix/.envbuild/capture.bash" && module_loads "$3"); then
    return
  fi
  report externals unproven "this host cannot see the external $1 (${2:-$3})" "$on_a_node"
}

# Arguments: a component, and the variable that its script sets.
need_oneapi() {
  [[ -z $must_prove || -n ${!2-} ]] || report oneapi unproven "this host has no oneAPI $1" "$on_a_node"
}

in_site_packages() {
  compgen -G "$prefix/lib/python*/site-packages/$1" > /dev/null
}

# Arguments: the module, and its status in an environment that has no Python.
check_import() {
  if [[ ! -e $python ]]; then
    report imports "$2" "import $1: the environment has no Python" "add python to the recipe" "$1"
    return
  fi
  attempt "$python" -c 'import importlib, sys; importlib.import_module(sys.argv[1])' "$1"
  judge imports "import $1" "pin versions that work together, or add what $1 lacks, in the recipe" "$1"
}

# Horovod may be built after this script is written, so its bindings are looked for now.
check_horovod_binding() {
  if in_site_packages "horovod/$1/mpi_lib*.so"; then
    horovod_binding=${horovod_binding:-horovod.$1}
    check_import "horovod.$1" skipped
  fi
}

check_command() {
  attempt "$BASH" -c "$1"
  judge commands "\`$1\`" 'add what the command needs to the recipe or the base, or mend `checks.commands`' "$1"
}

check_libaio() {
  local compiler flags seen=$'io_setup gave (-?[0-9]+) from ([^\n]*)'
  local remedy="make sure that nothing replaces CPATH, LIBRARY_PATH or LD_RUN_PATH"
  if ! compgen -G "$prefix/lib/libaio.so*" > /dev/null; then
    report libaio skipped "the libaio package holds no shared library"
    return
  fi
  echo 'int main(void) { return 0; }' > "$scratch/empty.c"
  for compiler in "${CC-}" cc gcc ""; do
    [[ -n $compiler ]] && $compiler "$scratch/empty.c" -o "$scratch/empty" 2> /dev/null && break
  done
  if [[ -z $compiler ]]; then
    report libaio unproven "there is no working C compiler" "add c-compiler to the recipe"
    return
  fi
  # DeepSpeed's own test passes CFLAGS and LDFLAGS, and the build that follows it does not.
  for flags in "${CFLAGS-} ${LDFLAGS-}" ""; do
    attempt "$BASH" -c '$1 "$2" $3 -laio -o probe && exec ./probe' bash "$compiler" "$probes/use_libaio.c" "$flags"
    if ((code != 0)) || [[ ! $output =~ $seen ]]; then
      fail libaio "building and running with -laio" "$remedy"
      return
    elif [[ $(readlink -f "${BASH_REMATCH[2]}") != "$(readlink -f "$prefix")"/* ]]; then
      report libaio failed "a program loads ${BASH_REMATCH[2]}, not the environment's libaio" "$remedy"
      return
    fi
  done
  if ((BASH_REMATCH[1] != 0)); then
    report libaio warning "libaio links and loads, but this kernel refuses io_setup" "$on_a_node"
  else
    report libaio passed "a program builds and runs with this environment's libaio"
  fi
}

check_gpus() {
  local remedy='compare `nvidia-smi` with the CUDA of the environment' seen='GPUs seen: ([0-9]+)'
  if ! has_gpu || [[ ${CUDA_VISIBLE_DEVICES-0} =~ ^(-1|NoDevFiles)?$ ]]; then
    report gpus skipped "no NVIDIA GPU is visible here" "$on_a_node, with its GPUs (--nv)" "$1"
    return
  fi
  attempt "$python" "$probes/count_gpus.py" "$1"
  if ((code == nothing_to_probe)); then
    report gpus skipped "$1 has no way to list GPUs" "" "$1"
  elif ((code != 0)) || [[ ! $output =~ $seen ]]; then
    fail gpus "asking $1 for its GPUs" "$remedy" "$1"
  elif ((BASH_REMATCH[1] == 0)); then
    report gpus failed "$1 sees none of this host's GPUs" "$remedy" "$1"
  else
    report gpus passed "$1 sees ${BASH_REMATCH[1]} of this host's GPUs" "" "$1"
  fi
}

check_mpi() {
  local launcher binding bindings=($horovod_binding) options=()
  if ! launcher=$(type -P mpirun || type -P mpiexec); then
    report mpi skipped "the environment has no mpirun" 'try two ranks through `envbuild job`'
    return
  fi
  in_site_packages mpi4py && bindings+=(mpi4py)
  if ((${#bindings[@]} == 0)); then
    for binding in "${launcher%/bin/*}"/{lib,lib64,lib/release}/libmpi.so*; do
      [[ -e $binding ]] && bindings=("$binding") && break
    done
  fi
  if [[ ! -e $python ]] || ((${#bindings[@]} == 0)); then
    report mpi skipped "there is no Python with a binding or a libmpi to run"
    return
  fi
  attempt "$launcher" --version
  [[ $output =~ Open\ MPI|OpenRTE ]] && options=(--allow-run-as-root --oversubscribe --bind-to none)
  for binding in "${bindings[@]}"; do
    # Each launcher is kept to this host. Open MPI insists on finding an ssh that it will not use.
    attempt env OMPI_MCA_plm_rsh_agent=false OMPI_MCA_mpi_yield_when_idle=1 HYDRA_LAUNCHER=fork \
      I_MPI_HYDRA_BOOTSTRAP=fork I_MPI_FABRICS=shm \
      "$launcher" "${options[@]}" -n 2 "$python" "$probes/report_rank.py" "$binding"
    judge_ranks "${binding##*/}"
  done
}

judge_ranks() {
  local remedy="keep one MPI in the recipe, and choose the builds that were made for it"
  if [[ $output == *"<nothing to probe>"* ]]; then
    report mpi skipped "$1 was built without MPI" "" "$1"
  elif ((code != 0)); then
    fail mpi "a run of two ranks through $1" "$remedy" "$1"
  elif [[ $output == *"<rank 0 of 2>"* && $output == *"<rank 1 of 2>"* ]]; then
    report mpi passed "two ranks form one job of size 2 through $1" "" "$1"
  else
    report mpi failed "two ranks through $1 did not form one job of size 2$(last_lines 4)" "$remedy" "$1"
  fi
}

conclude() {
  if [[ -n $as_records ]]; then
    record end
  elif ((failures)); then
    echo "Checks: $failures failed"
  elif [[ -n $must_prove ]] && ((doubts)); then
    echo "Checks: none failed, but this host cannot prove the environment"
    exit 1
  else
    echo "Checks: none failed"
  fi
  exit $((failures > 0))
}

as_records=${ENVBUILD_CHECK_RECORDS-}
# With --prove, it is a failure too that a check could not run here for want of more than a GPU.
must_prove=
[[ ${1-} != --prove ]] || must_prove=1
set --
horovod_binding=
[[ -z $as_records ]] || record start
# With a scheduler's variables, an MPI library would join the caller's job.
unset ENVBUILD_CHECK_RECORDS PYTHONPATH PYTHONHOME "${!SLURM_@}" "${!PMI_@}" "${!PMIX_@}" "${!PBS_@}" \
  "${!LSB_@}" "${!OMPI_COMM_WORLD_@}"
export PYTHONDONTWRITEBYTECODE=1 PYTHONNOUSERSITE=1
[[ -d ${TMPDIR-} && -w ${TMPDIR-} ]] || unset TMPDIR
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
ulimit -c 0
if ! ENVBUILD_PREFIX=$prefix . "$prefix/activate.sh"; then
  report paths failed "the environment cannot be activated" "see the lines above"
  conclude
fi
