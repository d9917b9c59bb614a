# Tells a layer's user what has become of its base.
# Arguments: the base, the link that publishes it, its description, its name, and the remedy.
layer_notices() {
  local line
  if [ ! -L "$2" ]; then
    echo "envbuild: $4 is retired; to move this layer, run: ${5/ extend / extend BASE }" >&2
    return 0
  fi
  [ "$1" -ef "$2" ] || echo "envbuild: $4 has moved on; to follow it, run: $5" >&2
  [ -r "$3" ] || return 0
  while IFS= read -r line; do
    [[ $line =~ ^\ \ \"end_of_life\":\ \"(.+)\",?$ ]] || continue
    printf 'envbuild: %s is deprecated: %b\n' "$4" "${BASH_REMATCH[1]//\\\"/\"}" >&2
  done <"$3"
}
