# Questions about a prefix that only activation can answer.

# Arguments: the prefix.
check_python_path() {
  local folders folder item name own hidden
  IFS=: read -ra folders <<<"$PYTHONPATH"
  for folder in "${folders[@]}"; do
    [[ -n $folder && $folder/ != "$1"/* ]] || continue
    hidden=()
    for item in "$folder"/*.py "$folder"/*.so "$folder"/*/__init__.py; do
      [ -e "$item" ] || continue
      name=${item#"$folder"/} name=${name%%[./]*}
      for own in "$1"/lib/py*/{site-packages/,}"$name"{/__init__.py,.py,.*.so}; do
        [[ -e $own && ! $own -ef $item ]] && hidden+=("$name") && break
      done
    done
    [ ${#hidden[@]} = 0 ] && continue
    printf -v name '%s, ' "${hidden[@]:0:5}"
    [ ${#hidden[@]} -le 5 ] || name+="and $((${#hidden[@]} - 5)) more"
    echo "envbuild: $folder on PYTHONPATH hides this environment's ${name%, }" >&2
  done
}

# Arguments: the prefix, and the path of the script or else the directory of the shell's open files.
check_lock() {
  local script lock= url name absent=()
  for script in "$2" "$2"/*; do
    [[ $2 != /proc/* ]] || script=$(readlink "$script")
    [[ $script == */* ]] || script=./$script
    [[ $script == */activate.* && -f ${script%/*}/conda-lock.yml ]] && lock=${script%/*}/conda-lock.yml
  done
  [ -n "$lock" ] || return 0
  while IFS= read -r url; do
    name=${url##*/} name=${name%.conda} name=${name%.tar.bz2}
    printf -v name %b "${name//%/\\x}"
    [ -f "$1/conda-meta/$name.json" ] || absent+=("$name")
  done < <(sed -nE 's/^  url: .*(\/[^/]*\.(conda|tar\.bz2)).?\r?$/\1/p' "$lock")
  [ ${#absent[@]} = 0 ] ||
    echo "envbuild: $1 does not hold this lock: it lacks ${#absent[@]} of its packages, such as ${absent[0]}" >&2
}

# Arguments: the prefix. Names what it holds, so that caches of compiled code are never shared.
name_contents() {
  local sum
  sum=$(printf '%s\n' "$1"/conda-meta/*.json "$1"/lib/py*/site-packages/*.dist-info | PATH=/usr/bin:/bin cksum)
  _eb_print set _ENVBUILD_CONTENTS "${sum// /-}"
}

# Arguments: the prefix. An nvcc that is a script around $CUDA_HOME's would call itself.
offer_cuda_home() {
  local start
  IFS= read -rd '' -n 4096 start <"$1/bin/nvcc"
  [[ $start == '#!'*CUDA_HOME* ]] || _eb_print set CUDA_HOME "$1"
}
