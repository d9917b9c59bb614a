# Warns of each directory on PYTHONPATH that hides a package of the prefix $1.
check_python_path() {
  local folders folder item name own hidden
  IFS=: read -ra folders <<<"$PYTHONPATH"
  for folder in "${folders[@]}"; do
    [[ -n $folder && $folder/ != "$1"/* && :${_ENVBUILD_SITE_PYTHONPATH-}: != *:"$folder":* ]] || continue
    hidden=()
    for item in "$folder"/*.py "$folder"/*.so "$folder"/*/__init__.py; do
      [ -e "$item" ] || continue
      name=${item#"$folder"/} name=${name%%[./]*}
      for own in "$1"/lib/py*/{site-packages/,}"$name"{/__init__.py,.py,.*.so}; do
        [[ -e $own && ! $own -ef $item ]] && hidden+=("$name") && break
      done
    done
    _eb_say_hidden "$folder" PYTHONPATH "${hidden[@]}"
  done
}

# Warns that the directory $1 on the list $2 hides what the other arguments name, if anything.
_eb_say_hidden() {
  local names
  [ $# -gt 2 ] || return 0
  printf -v names '%s, ' "${@:3:5}"
  [ $# -le 7 ] || names+="and $(($# - 7)) more"
  printf '%s\n' "envbuild: $1 on $2 hides this environment's ${names%, }" >&2
}
