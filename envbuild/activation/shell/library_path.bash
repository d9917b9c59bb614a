# These read the list of the libraries that LD_LIBRARY_PATH could hide: see LockedLibrary.

# Puts each locked library before the externals' copies. The arguments are _eb_site_entries's.
put_libraries_first() {
  local folders folder item name entries site rivals=()
  local -A listed=() hidden=()
  while IFS=';' read -r name _ _ entries; do listed[$name]=$entries; done <"$_envbuild_here/libraries"
  IFS=':;' read -ra folders <<<"${LD_LIBRARY_PATH-}"
  for folder in "${folders[@]}"; do
    for item in ${folder:+"$folder"/*.so*}; do [ -z "${listed[${item##*/}]}" ] || rivals+=("$item"); done
  done
  [ ${#rivals[@]} != 0 ] || return 0
  site=$(_eb_site_entries LD_LIBRARY_PATH "$@")
  for item in "${rivals[@]}"; do [[ :$site: != *:"${item%/*}":* ]] || hidden[${item##*/}]=1; done
  while IFS=';' read -r name _ _ entries; do
    [ -z "${hidden[$name]}" ] || _eb_print_entries prepend LD_LIBRARY_PATH "$entries"
  done <"$_envbuild_here/libraries"
}

# Warns of each directory that the user had on LD_LIBRARY_PATH, and that hides a locked library.
check_library_path() {
  local folders folder item name file entries start hidden
  local -A locked=() supplied=()
  while IFS=';' read -r name file _ entries; do
    [ -n "$file" ] || continue
    locked[$name]=$file
    # Outside its mount, a squashfs generation's directories cannot be listed.
    for folder in "${file%/*}" ${entries:+"${entries%%:*}"}; do supplied[$folder]+="$name;"; done
  done <"$_envbuild_here/libraries"
  IFS=':;' read -ra folders <<<"${LD_LIBRARY_PATH-}"
  for folder in "${folders[@]}"; do
    [ -n "$folder" ] || continue
    hidden=()
    entries=${supplied[$folder]}
    while [ -n "$entries" ]; do locked[${entries%%;*}]= entries=${entries#*;}; done
    for item in "$folder"/*.so*; do
      name=${item##*/} file=${locked[${item##*/}]}
      [[ -n $file && -f $item && -r $item ]] || continue
      LC_ALL=C read -rn 5 start <"$item"
      [ "$start" != $'\177ELF\001' ] || continue # The loader passes over a 32-bit file.
      locked[$name]=
      [ "$item" -ef "$file" ] || hidden+=("$name")
    done
    [[ :${_envbuild_given//;/:}: != *:"$folder":* ]] || _eb_say_hidden "$folder" LD_LIBRARY_PATH "${hidden[@]}"
  done
}
