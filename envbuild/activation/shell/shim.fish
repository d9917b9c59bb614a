set -l _envbuild_private (set --unexport --names | string match -r '^[A-Z].*') # sh is to see these too.
/usr/bin/env (for _envbuild_name in $_envbuild_private; printf '%s=%s\0' $_envbuild_name "$$_envbuild_name"; end | string split0) \
    _envbuild_private="$_envbuild_private" /bin/sh -c @PROGRAM@ (status filename) | source
test $pipestatus[1] = 0
