_eb_print_module_change() {
  # The module is not listed as loaded, since deactivation could not keep that list right.
  case $1 in LOADEDMODULES* | _LMFILES_* | _ModuleTable* | __LMOD* | LMOD_* | __MODULES* | MODULES_* | *_modshare) return ;; esac
  _eb_print_change "$@"
}

# Prints what loading the site's module $2 changes. $1 is "required" or "optional".
load_module() {
  [ "$1" = required ] || [ -n "${LMOD_CMD-}${MODULES_CMD-}" ] || return 0
  _eb_remember
  if _eb_module load "$2" 2>/dev/null; then
    _eb_for_each_change _eb_print_module_change
  elif [ "$1" = required ]; then
    echo "envbuild: this environment needs the site's module $2, and \`module load $2\` fails here" >&2
  fi
}
