# Where the ranks meet. Your own values stay, unless they came from the job that submitted this one.
[[ ${ENVBUILD_RENDEZVOUS-} != "${MASTER_ADDR-}:${MASTER_PORT-}" ]] || unset MASTER_ADDR MASTER_PORT
hosts=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
if [[ -z ${MASTER_ADDR-} ]]; then
    MASTER_ADDR=$hosts
    [[ ! $(scontrol show node "$hosts") =~ NodeAddr=([^[:space:]]+) ]] || MASTER_ADDR=${BASH_REMATCH[1]}
fi
if [[ -z ${MASTER_PORT-} ]]; then
    # Each job has its own, below the ports that the kernel hands out. One in use is passed over.
    sockets=$(cat /proc/net/tcp /proc/net/tcp6 2>/dev/null) || :
    for ((attempt = 0; attempt < 100; attempt++)); do
        MASTER_PORT=$((20000 + (SLURM_JOB_ID + attempt * 4999) % 12000))
        [[ $sockets == *":$(printf %04X $MASTER_PORT) "* ]] || break
    done
fi
export MASTER_ADDR MASTER_PORT ENVBUILD_RENDEZVOUS=$MASTER_ADDR:$MASTER_PORT
