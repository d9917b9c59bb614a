# Prints the externals' entries of the list $1: those of $2, and those that the modules $3... add.
# A module may be loaded already, by the user or by our modulefile, so each is loaded afresh.
_eb_site_entries() (
  _eb_list=$1 _eb_known=$2 _eb_earlier=_envbuild_before_$1
  shift 2
  IFS=: read -ra _eb_now <<<"${!_eb_list-}"
  for _eb_entry in "${_eb_now[@]}"; do # Lmod's modulefile says what was there before its dependencies.
    [[ :${!_eb_earlier-$_eb_entry}: == *:"$_eb_entry":* ]] || _eb_known+=:$_eb_entry
  done
  for _eb_name; do [[ :${LOADEDMODULES-}: != *:"$_eb_name"[/:]* ]] || _eb_module unload "$_eb_name"; done
  unset "$_eb_list"
  for _eb_name; do _eb_module load "$_eb_name"; done
  printf %s "$_eb_known:${!_eb_list-}"
) 2>/dev/null

# Names the externals' entries of PYTHONPATH for site_packages.pth. The arguments are as above.
put_packages_first() {
  local folders folder site found=
  site=$(_eb_site_entries PYTHONPATH "$@")
  IFS=: read -ra folders <<<"$PYTHONPATH"
  for folder in "${folders[@]}"; do [[ -z $folder || :$site: != *:"$folder":* ]] || found+=:$folder; done
  [ -z "$found" ] || _eb_print set _ENVBUILD_SITE_PYTHONPATH "${found#:}"
}
