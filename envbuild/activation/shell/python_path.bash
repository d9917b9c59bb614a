# Warns of each directory on PYTHONPATH that hides a package of the prefix $1.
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
