# Prints the newest installation in a component's directory $1. $2 lists the versions that will do.
_eb_component() {
  local version folder
  for version in ${2//,/ }; do
    folder=$(for folder in "$1/$version" "$1/$version".*; do [ -f "$folder/env/vars.sh" ] && echo "$folder"; done | sort -rV)
    [ -n "$folder" ] && cd -P "${folder%%$'\n'*}" && pwd && return
  done
}

# Sets _eb_here to those of the components $2 that the directory $1 has, each as NAME=DIR.
_eb_look_in() {
  local folder=$1 wanted name variable versions found
  _eb_here=()
  for wanted in $2; do
    IFS== read -r name variable versions <<<"$wanted"
    if [ ! -f "$folder/oneapi-vars.sh" ]; then
      found=$(_eb_component "$folder/$name" "${versions:-latest}") && [ -n "$found" ] && _eb_here+=("$name=$found")
    elif found=$(cd -P "$folder" && pwd) && [[ -n $versions && ${found##*/}. != "${versions%%,*}".* ]]; then
      continue
    elif [ -f "$folder/etc/$name/vars.sh" ] ||
      (unset "$variable"; _eb_source "$folder/oneapi-vars.sh" && compgen -e | grep -qx "$variable") >/dev/null 2>&1 4>&1; then
      _eb_here+=("$name=$found")
    fi
  done
}

# Prints the installations in the root $1. If the component $2 has versions, the unified ones go first.
_eb_installations() {
  local folder
  [[ $2 == *=*=* ]] || printf '%s\n' "$1"
  for folder in "$1"/*/oneapi-vars.sh; do [ -f "$folder" ] && printf '%s\n' "${folder%/*}"; done | sort -rV
  [[ $2 != *=*=* ]] || printf '%s\n' "$1"
}

# Sets _eb_root and _eb_found to the first installation that has the most of the components.
# Arguments: the components, as NAME=VARIABLE or NAME=VARIABLE=VERSIONS, then the roots.
_eb_find_oneapi() {
  local wanted=($1) root folder
  _eb_found=() _eb_root=
  for root in "${@:2}"; do
    [ -d "$root" ] || continue
    while IFS= read -r folder; do
      _eb_look_in "$folder" "$1"
      if [ ${#_eb_here[@]} -gt ${#_eb_found[@]} ]; then _eb_found=("${_eb_here[@]}") _eb_root=$folder; fi
      [ ${#_eb_found[@]} = ${#wanted[@]} ] && break 2
    done < <(_eb_installations "$root" "${wanted[0]}")
  done
  _eb_add_umf
}

# From 2025 on, the compiler's SYCL runtime needs umf. The unified script brings it by itself.
_eb_add_umf() {
  local found
  [[ ! -f $_eb_root/oneapi-vars.sh && " ${_eb_found[*]}" != *" umf="* ]] || return 0
  for found in "${_eb_found[@]}"; do
    [[ $found =~ ^compiler=.*/([0-9]{4})[^/]*$ && ${BASH_REMATCH[1]} -ge 2025 ]] || continue
    found=$(_eb_component "$_eb_root/umf" latest) && _eb_found+=("umf=$found") ||
      echo "envbuild: oneAPI's umf, which SYCL programs need, not found in: $_eb_root" >&2
  done
}

_eb_source_vars() { _eb_source "$1" >/dev/null || echo "envbuild: $1 returned status $?" >&2; }

# Sources oneAPI's scripts. Arguments: "required" or "optional", the components, then the roots.
capture_oneapi() {
  local _eb_one _eb_missing= _eb_places= _eb_hidden=/intelpython
  _eb_prepare
  unset ${!SETVARS_@} ${!CONDA_@}
  _eb_find_oneapi "${@:2}"
  for _eb_one in $2; do
    [[ " ${_eb_found[*]}" == *" ${_eb_one%%=*}="* ]] || _eb_missing+=", ${_eb_one%%=*}"
  done
  for _eb_one in "${@:3}"; do _eb_places+=${_eb_one:+, $_eb_one}; done
  [[ -z $_eb_missing || $1 != required ]] || echo "envbuild: oneAPI's ${_eb_missing#, } not found in: ${_eb_places#, }" >&2
  _eb_remember
  if [[ -n $_eb_root && -f $_eb_root/oneapi-vars.sh ]]; then
    _eb_source_vars "${_eb_found[0]#*=}/oneapi-vars.sh"
  elif [ -n "$_eb_root" ]; then
    export ONEAPI_ROOT=$_eb_root
    for _eb_one in "${_eb_found[@]}"; do _eb_source_vars "${_eb_one#*=}/env/vars.sh"; done
  fi
  unset ${!CONDA_@}
  _eb_for_each_change _eb_print_script_change >&3
}
