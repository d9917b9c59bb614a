# The launcher reaches the other nodes by ssh or pdsh. Many clusters forbid both, and neither would
# bring the activation or keep to the job's limits, so these stand-ins start job steps instead.
export ENVBUILD_LAUNCH=$(mktemp -d) ENVBUILD_HOSTS=" ${hosts[*]} " SLURM_OVERLAP=1
printf "%s slots=$slots\n" "${hosts[@]}" > "$ENVBUILD_LAUNCH/hostfile"
cat > "$ENVBUILD_LAUNCH/ssh" <<'END'
#!/bin/bash
PATH=${PATH#"$ENVBUILD_LAUNCH":} given=("$@")
while [[ $1 == -* || $2 == -* ]]; do
    [[ $1 == -* ]] || { host=$1; shift; }
    [[ $1 == -[bcDEeFIiJLlmOopQRSWw] ]] && shift
    shift
done
[[ -n ${host-} ]] || { host=$1; shift; }
[[ $ENVBUILD_HOSTS == *" $host "* ]] || exec ssh "${given[@]}"
SLURM_WHOLE=1 exec srun --nodelist="$host" --nodes=1 --ntasks=1 --ntasks-per-node=1 --mpi=none \
    --cpu-bind=none --export=ALL --quiet -- bash -c "$*"
END
cat > "$ENVBUILD_LAUNCH/pdsh" <<'END'
#!/bin/bash
while [[ $1 != -w ]]; do shift || exit; done
IFS=, read -ra hosts <<< "$2"
command=${*:3}
for rank in "${!hosts[@]}"; do
    ssh "${hosts[rank]}" "${command/--node_rank=%n/--node_rank=$rank}" < /dev/null &
done
for _ in "${hosts[@]}"; do wait -n || { status=$?; kill $(jobs -p) 2> /dev/null; exit $status; }; done
END
chmod +x "$ENVBUILD_LAUNCH"/{ssh,pdsh}
