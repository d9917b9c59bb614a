"""The part of a batch script that copies data to each node's scratch space and removes it.

A cancelled job cannot start new steps. So one step, the keeper, stays on every node from the copy
to the end of the job, and cleans up when its input closes or Slurm signals it.
"""

from collections import Counter
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.model.target import Target
from envbuild.util import urls
from envbuild.util.quoting import bash_word

_KEEPER = """\
# Runs on every node until its input closes or the job is cancelled. It removes only a
# directory that its own mkdir made. Where nodes share the filesystem, one of them copies.
keep_stage() {
    stage=${ENVBUILD_STAGE:?} scratch_is_ours=$1 answer=failed made=
    shift
    clean_up() {
        trap '' TERM INT HUP PIPE
        [[ -n $made ]] || return 0
        kill $(jobs -p) 2>/dev/null
        wait
        for _ in 1 2 3 4 5; do
            rm -rf --one-file-system -- "$made" 2>/dev/null && break
            find "$made" -xdev -type d ! -perm -700 -exec chmod u+rwx {} ";"
            sleep 1
        done
        [[ ! -e $made ]] || echo "envbuild: could not remove $made on $HOSTNAME" >&2
        [[ $scratch_is_ours != yes ]] || rmdir -- "${made%/*}" 2>/dev/null
        return 0
    }
    trap clean_up EXIT
    trap '' TERM INT HUP
    mkdir -p -- "${stage%/*}" && mkdir -m 700 -- "$stage" 2>/dev/null && made=$stage
    trap 'exit 143' TERM INT HUP
    if [[ -n $made ]]; then
        cp -RL --preserve=timestamps -- "$@" "$stage/" &
        wait $! && answer=ready
    elif [[ -d $stage && -O $stage && ! -L $stage ]]; then
        answer=ready
    fi
    echo "$answer"
    cat >/dev/null <&0 &
    wait $!
}"""

_START = """\
[[ $scratch == /* ]] || { echo "envbuild: scratch '$scratch' is not absolute" >&2; exit 1; }
export ENVBUILD_STAGE="${scratch%/}/envbuild-${SLURM_JOB_ID:?}-$RANDOM$RANDOM"
export SLURM_OVERLAP=1
nodes=${SLURM_JOB_NUM_NODES:-1}
# srun answers SIGTERM by killing its tasks, so the keepers' srun leaves this script's process tree.
coproc keepers {
    trap '' TERM
    (setsid srun --job-name=envbuild-stage --nodes="$nodes" --ntasks="$nodes" \\
        --ntasks-per-node=1 --mem=0 --gres=none --mpi=none \\
        --wait=0 --kill-on-bad-exit=0 --export=ALL --input=all --output=all --quiet \\
        bash -c "$(declare -f keep_stage)"'; keep_stage "$@"' keeper \\
        "$scratch_is_ours" "${sources[@]}" <&0 &) | cat
}
to_keepers=${keepers[1]} from_keepers=${keepers[0]} keepers_job=$!
trap 'status=$?; trap "" TERM; exec {to_keepers}>&-; wait $keepers_job || :; exit $status' EXIT
trap 'exit 143' TERM
for ((ready = 0; ready < nodes; )); do
    read -r answer <&"$from_keepers" || answer=failed
    case $answer in
        *ready) ready=$((ready + 1)) ;;
        *failed) echo "envbuild: could not copy the data to $ENVBUILD_STAGE" >&2; exit 1 ;;
    esac
done"""


def staging_lines(target: Target, sources: list[Path]) -> list[str]:
    if not target.scratch:
        raise BadInput(
            f"--stage needs scratch space, and the target {target.label} states none",
            hint="give a target `scratch` in targets.yaml, then lock and create with --target",
        )
    _check_sources(sources)
    # Only a scratch directory that is named after the job goes with it, and only when empty.
    is_ours = "${SLURM_JOB_ID}" in target.scratch.rstrip("/").rpartition("/")[2]
    return [
        _KEEPER,
        "",
        f"sources=({' '.join(bash_word(str(source)) for source in sources)})",
        f"scratch={_expanding(target.scratch)}",
        f"scratch_is_ours={'yes' if is_ours else 'no'}",
        _START,
    ]


def _check_sources(sources: list[Path]) -> None:
    for source in sources:
        if not source.exists():
            raise BadInput(f"cannot stage {source}: it does not exist")
        if not source.name:
            raise BadInput("cannot stage the whole filesystem", hint="name the data's directory")
    name, count = Counter(source.name for source in sources).most_common(1)[0]
    if count > 1:
        raise BadInput(
            f"two staged paths are both named '{name}', so their copies would be mixed",
            hint="stage their common parent, or a symbolic link with another name",
        )


def _expanding(template: str) -> str:
    """A word in which only `${NAME}` expands, and stops the job if it is empty."""
    parts = urls.VARIABLE.split(template)
    return "".join(
        f'"${{{part}:?is needed for the scratch directory}}"' if index % 2 else bash_word(part)
        for index, part in enumerate(parts)
        if part
    )
