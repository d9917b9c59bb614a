[[ $scratch == /* ]] || { echo "envbuild: scratch '$scratch' is not absolute" >&2; exit 1; }
export ENVBUILD_STAGE="${scratch%/}/envbuild-${SLURM_JOB_ID:?}-$RANDOM$RANDOM"
export SLURM_OVERLAP=1
nodes=${SLURM_JOB_NUM_NODES:-1}
# srun answers SIGTERM by killing its tasks, so the keepers' srun leaves this script's process tree.
coproc keepers {
    trap '' TERM
    unset SLURM_CPUS_PER_GPU SLURM_MEM_PER_GPU SLURM_MEM_PER_CPU
    (setsid srun --job-name=envbuild-stage --nodes="$nodes" --ntasks="$nodes" \
        --ntasks-per-node=1 --mem=0 --gres=none --mpi=none \
        --wait=0 --kill-on-bad-exit=0 --export=ALL --input=all --output=all --quiet \
        bash -c "$(declare -f keep_stage)"'; keep_stage "$@"' keeper \
        "$scratch_is_ours" "$results" "${sources[@]}" <&0 &) | cat
}
to_keepers=${keepers[1]}
# bash closes the coprocess's own descriptor when it ends, and its last words are still wanted.
exec {from_keepers}<&"${keepers[0]}"
end_stage() {
    local status=$?
    trap '' TERM
    exec {to_keepers}>&-
    while read -r answer <&"$from_keepers"; do
        [[ $answer != *kept ]] || ((status)) || status=1
    done
    ((status > 128)) || rm -f -- ${finished_record:+"$finished_record"} 2>/dev/null || :
    exit $status
}
trap end_stage EXIT
trap 'exit 143' TERM
for ((ready = 0; ready < nodes; )); do
    read -r answer <&"$from_keepers" || answer=failed
    case $answer in
        *ready) ready=$((ready + 1)) ;;
        *failed) echo "envbuild: could not copy the data to $ENVBUILD_STAGE" >&2; exit 1 ;;
    esac
done
