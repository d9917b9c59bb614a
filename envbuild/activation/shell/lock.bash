# Warns if the prefix $1 lacks a conda package of the lock beside this file.
check_lock() {
  local url name absent=()
  [ -f "$_envbuild_here/conda-lock.yml" ] || return 0
  while IFS= read -r url; do
    name=${url##*/} name=${name%.conda} name=${name%.tar.bz2}
    printf -v name %b "${name//%/\\x}"
    [ -f "$1/conda-meta/$name.json" ] || absent+=("$name")
  done < <(PATH=/usr/bin:/bin sed -nE 's/^  url: .*(\/[^/]*\.(conda|tar\.bz2)).?\r?$/\1/p' "$_envbuild_here/conda-lock.yml")
  [ ${#absent[@]} = 0 ] ||
    echo "envbuild: $1 does not hold this lock: it lacks ${#absent[@]} of its packages, such as ${absent[0]}" >&2
}

# Names what the prefix $1 holds, so that caches of compiled code are never shared.
name_contents() {
  local sum
  sum=$(printf '%s\n' "$1"/conda-meta/*.json "$1"/lib/py*/site-packages/*.dist-info | PATH=/usr/bin:/bin cksum)
  _eb_print set _ENVBUILD_CONTENTS "${sum// /-}"
}

# Makes the prefix $1 the CUDA_HOME, unless its nvcc is a script that would then call itself.
offer_cuda_home() {
  local start
  IFS= read -rd '' -n 4096 start <"$1/bin/nvcc"
  [[ $start == '#!'*CUDA_HOME* ]] || _eb_print set CUDA_HOME "$1"
}

# Sets the variables of the prefix $1's env_vars.d, but for those that the recipe settles ($2).
declared_variables() {
  local file text name value pair='"([A-Za-z_][A-Za-z0-9_]*)"[[:space:]]*:[[:space:]]*"((\\.|[^"\\])*)"(.*)'
  for file in "$1"/etc/conda/env_vars.d/*.json; do
    [ -f "$file" ] && text=$(<"$file") || continue
    while [[ $text =~ $pair ]]; do
      name=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]//\\\"/\"} text=${BASH_REMATCH[4]}
      printf -v value %b "${value//\\\//\/}"
      [[ " $2 " == *" $name "* ]] && continue
      if [[ $name == *_NUM_THREADS ]]; then _eb_print default "$name" "$value"; else _eb_print set "$name" "$value"; fi
    done
  done
}
