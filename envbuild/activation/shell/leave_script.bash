names=($_ENVBUILD_CHANGED ${!_ENVBUILD_OLD_@} ${!_ENVBUILD_NEW_@} ${!_ENVBUILD_ADD@} ${!_ENVBUILD_PRIVATE_@})
. "$0/../deactivate.sh"
for name in "${names[@]}" _ENVBUILD_CHANGED; do
  if [ -n "${!name+y}" ]; then action=put value=${!name}; else action=drop value=; fi
  printf '=%s\n%s %s\n' "${value//$'\n'/ }" $action $name
done
