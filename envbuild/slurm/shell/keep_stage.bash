# Runs on every node until its input closes or the job is cancelled. It removes only a
# directory that its own mkdir made. Where nodes share the filesystem, one of them copies.
keep_stage() {
    stage=${ENVBUILD_STAGE:?} scratch_is_ours=$1 results=$2 answer=failed made=
    shift 2
    # Nodes copy side by side, and then take turns to link, so that no file replaces another.
    bring_back() {
        local incoming=$results/.${stage##*/}-${SLURMD_NODENAME:-$HOSTNAME} turn=$results/.${stage##*/}
        # Inside a trap, a bare `return` would give the status from before the trap.
        mkdir -p -- "$results" || return 1
        cp -RP --preserve=timestamps -T -- "$stage/out" "$incoming" || { rm -rf -- "$incoming"; return 1; }
        for _ in {1..100}; do mkdir -- "$turn" 2>/dev/null && break; sleep 0.1; done
        cp -RPl --backup=numbered -T -- "$incoming" "$results"
        local status=$?
        rm -rf -- "$incoming" "$turn"
        return $status
    }
    clean_up() {
        trap '' TERM INT HUP PIPE
        [[ -n $made ]] || return 0
        kill $(jobs -p) 2>/dev/null
        wait
        if [[ -n $results && $answer == ready ]] && ! bring_back; then
            echo "envbuild: could not copy the results to $results;" \
                "they stay in $stage/out on ${SLURMD_NODENAME:-$HOSTNAME}" >&2
            echo kept
            return 0
        fi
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
        mkdir -- "$stage/.tmp" ${results:+"$stage/out"}
        if (($#)); then
            cp -RL --preserve=timestamps -- "$@" "$stage/" &
            wait $!
        fi && answer=ready
    elif [[ -d $stage && -O $stage && ! -L $stage ]]; then
        answer=ready
    fi
    echo "$answer"
    cat >/dev/null <&0 &
    wait $!
}
