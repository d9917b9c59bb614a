# Mounts this environment's image over its path, and becomes the command in its arguments.
# Only that command and its children see the mount, which goes with the last of them.
# The names start with _eb_ so that no variable of the caller's is changed.

_eb_image=$_eb_prefix/.envbuild/image.squashfs
_eb_mount_point=$_eb_prefix/.envbuild/mount

_eb_fail() {
  echo "envbuild: $*" >&2
  exit 125
}

# Sets _eb_$1 to the first of the named programs that is not itself a packed environment's wrapper.
_eb_find() {
  local IFS=: _eb_name _eb_folder _eb_variable=_eb_$1
  shift
  for _eb_name; do
    for _eb_folder in $PATH; do
      if [[ $_eb_folder == /* && -x $_eb_folder/$_eb_name && ! -e $_eb_folder/../.envbuild/enter ]]; then
        printf -v "$_eb_variable" %s "$_eb_folder/$_eb_name"
        return
      fi
    done
  done
  return 1
}

# Sets _eb_why if it cannot.
_eb_can_unshare() {
  local _eb_tool
  _eb_why='squashfuse is not on PATH'
  _eb_find squashfuse squashfuse_ll squashfuse || return
  for _eb_tool in unshare mount umount setsid sleep; do
    _eb_why="$_eb_tool is not on PATH"
    _eb_find $_eb_tool $_eb_tool || return
  done
  _eb_why='you may not use /dev/fuse'
  [[ -w /dev/fuse ]] || return
  _eb_why='user namespaces are not allowed'
  _eb_options=-m
  ((EUID == 0)) && "$_eb_unshare" -m "$BASH" -pc : 2>/dev/null && return
  _eb_options=-rm
  "$_eb_unshare" -rm "$BASH" -pc : 2>/dev/null
}

# squashfuse lives as long as a namespace has the mount, and would keep its own alive for ever.
# So the command moves on to a copy of this namespace, and a watcher then unmounts the first.
# The watcher also gives the command the caller's user and group, which RHEL 8's unshare cannot.
_eb_watcher='
  if read -r _ && [ -n "$4" ]; then
    echo "$5 0 1" >/proc/$3/gid_map && echo "$4 0 1" >/proc/$3/uid_map || kill -9 $3
  fi
  "$1" -nl "$2" || "$1" -nl "$2/.envbuild/mount"'
_eb_last_stage='
  echo >&$1
  eval "exec $1>&-"
  until read -r _ </proc/self/uid_map; do "$2" 0.002; done
  case $PWD/ in "$3"/*) cd "$PWD" ;; esac
  shift 3
  exec -- "$@"'

_eb_mount_and_exec() {
  local _eb_pipe
  exec {_eb_pipe}> >(
    trap '' HUP INT QUIT TERM USR1 USR2
    "$_eb_setsid" "$BASH" -pc "$_eb_watcher" envbuild "$_eb_umount" "$_eb_prefix" $$ \
      "$_eb_uid" "$_eb_gid" <&0 >/dev/null 2>&1 &
  )
  wait $! 2>/dev/null
  # A signal to the whole job must not take the files from a program that is still saving its work.
  (
    trap '' HUP INT QUIT TERM USR1 USR2 XCPU
    "$_eb_squashfuse" -o ro "$_eb_image" "$_eb_mount_point" {_eb_pipe}>&- &&
      "$_eb_mount" -n --move "$_eb_mount_point" "$_eb_prefix"
  ) </dev/null >&2 || _eb_fail "cannot mount $_eb_image"
  exec "$_eb_unshare" -m${_eb_uid:+U} "$BASH" -pc "$_eb_last_stage" envbuild \
    "$_eb_pipe" "$_eb_sleep" "$_eb_prefix" "$@"
}

# The container is an empty directory, with all of the host's tree bound into it.
_eb_exec_in_apptainer() {
  local _eb_name _eb_binds=() _eb_unset=() _eb_set=()
  [[ $_eb_prefix != *,* ]] || _eb_fail "Apptainer cannot mount at $_eb_prefix, which holds a comma"
  for _eb_name in /*/; do
    case $_eb_name in
      /proc/ | /sys/ | /dev/ | /lost+found/ | *[,:]*) ;;
      *) _eb_binds+=(--bind "${_eb_name%/}") ;;
    esac
  done
  # Apptainer would change these.
  for _eb_name in PATH LD_LIBRARY_PATH LD_PRELOAD HOME APPTAINER_BIND SINGULARITY_BIND; do
    _eb_unset+=(-u $_eb_name)
    [[ -z ${!_eb_name+set} ]] || _eb_set+=("$_eb_name=${!_eb_name}")
  done
  exec "$_eb_apptainer" --silent exec --pwd "$PWD" "${_eb_binds[@]}" \
    --bind "$_eb_image:$_eb_prefix:image-src=/,ro" "$_eb_mount_point" \
    /usr/bin/env "${_eb_unset[@]}" "${_eb_set[@]}" "$BASH" -pc 'exec -- "$@"' envbuild "$@"
}

if [[ ${1-} == --envbuild-unshared ]]; then
  _eb_uid=$2 _eb_gid=$3 _eb_squashfuse=$4 _eb_unshare=$5 _eb_mount=$6 _eb_umount=$7
  _eb_setsid=$8 _eb_sleep=$9
  shift 9
  _eb_mount_and_exec "$@"
fi
(($#)) || _eb_fail "usage: $0 COMMAND [ARGUMENT]..."
[[ -r $_eb_image ]] || _eb_fail "cannot read $_eb_image"
if _eb_can_unshare; then
  _eb_uid=$EUID _eb_gid=${GROUPS[0]}
  [[ $_eb_options == -rm ]] || _eb_uid=
  exec "$_eb_unshare" $_eb_options "$BASH" -p "$_eb_prefix/.envbuild/enter" --envbuild-unshared \
    "$_eb_uid" "$_eb_gid" "$_eb_squashfuse" "$_eb_unshare" "$_eb_mount" "$_eb_umount" \
    "$_eb_setsid" "$_eb_sleep" "$@"
elif _eb_find apptainer apptainer singularity; then
  _eb_exec_in_apptainer "$@"
fi
_eb_fail "$_eb_prefix is a squashfs image, which needs unshare with squashfuse, or Apptainer." \
  "On $HOSTNAME $_eb_why, and apptainer is not on PATH."
