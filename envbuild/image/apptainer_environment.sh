# Apptainer hides the caller's variables while it reads this, and puts them back afterwards.
# Activation must see them, and what it unsets must stay unset, so they are put back now instead.
if [ -n "${__exported_env__-}" ] && type restore_env >/dev/null 2>&1; then
  restore_env
  restore_env() { :; }
fi
# The values of --env. Apptainer gives this file's text only once, and they win over the image's.
if [ -n "${__apptainer_cmd__-}" ]; then
  __envbuild_given__=${__envbuild_given__:-$(< /.inject-apptainer-env.sh)}
fi
eval "${__envbuild_given__-}"
@ACTIVATION@
eval "${__envbuild_given__-}"
