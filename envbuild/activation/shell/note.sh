# Leaves a usage record: an empty file, whose name is $1 and this host's. Others share its directory.
_envbuild_note() {
  _envbuild_entry=
  { read -r _envbuild_entry </proc/sys/kernel/hostname; } 2>/dev/null || :
  _envbuild_entry=$1$_envbuild_entry
  if [ -L "$_envbuild_entry" ]; then return 0; fi
  if [ ! -e "$_envbuild_entry" ] || { [ -f "$_envbuild_entry" ] && [ -O "$_envbuild_entry" ]; }; then
    { true >|"$_envbuild_entry"; } 2>/dev/null || :
  fi
}
