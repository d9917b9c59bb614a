# Written by envbuild, format 1. Source this file; do not edit it.
# Only bash tells a script its own path. Other shells hold the file open.
_envbuild_here=$(exec /bin/sh -c 'for link in "$0" /proc/$PPID/fd/*; do file=$(PATH=/usr/bin:/bin readlink -f -- "$link")
  case $link:$file in "$0":?* | *activate.*sh) here=${file%/*}; [ -f "$here/engine.sh" ] && break ;; esac; here=
done; : "${here:?engine.sh is not beside this script}"; printf %s "$here"' "${BASH_SOURCE-}") || return 1
. "$_envbuild_here/engine.sh"
_envbuild find-prefix || return 1
_envbuild begin
_envbuild set _ENVBUILD_STACK "${_envbuild_prefix}"
_envbuild capture 'check_lock "${_ENVBUILD_STACK}"'

# The prefix
[ "${CONDA_SHLVL:-0}" = 0 ] && _envbuild set CONDA_PREFIX "${_ENVBUILD_STACK}"

# Python
_envbuild set PYTHONNOUSERSITE 1
_envbuild unset PYTHONHOME

# What could hide the lock
[ -n "${PYTHONPATH-}" ] && [ -e /bin/bash ] && _envbuild capture 'check_python_path "${_ENVBUILD_STACK}"'

# Programs
_envbuild prepend PATH "${_ENVBUILD_STACK}/bin"

# Compilers
[ -e "${_ENVBUILD_STACK}/bin/x86_64-conda-linux-gnu-gcc" ] && _envbuild set CC "${_ENVBUILD_STACK}/bin/x86_64-conda-linux-gnu-gcc"
[ -e "${_ENVBUILD_STACK}/bin/x86_64-conda-linux-gnu-g++" ] && _envbuild set CXX "${_ENVBUILD_STACK}/bin/x86_64-conda-linux-gnu-g++"
[ -e "${_ENVBUILD_STACK}/bin/x86_64-conda-linux-gnu-gfortran" ] && _envbuild set FC "${_ENVBUILD_STACK}/bin/x86_64-conda-linux-gnu-gfortran"
_envbuild flags CFLAGS "-march=icelake-server"
_envbuild flags CXXFLAGS "-march=icelake-server"

# Packages' hooks
[ -e "${_ENVBUILD_STACK}/etc/conda/env_vars.d" ] && _envbuild capture 'declared_variables "${_ENVBUILD_STACK}" ""'
[ -e "${_ENVBUILD_STACK}/etc/conda/activate.d" ] && _envbuild capture 'capture_hooks "${_ENVBUILD_STACK}"'

# libaio
if { [ -e "${_ENVBUILD_STACK}/include/libaio.h" ] || [ -e "${_ENVBUILD_STACK}/lib/libaio.so" ] || [ -e "${_ENVBUILD_STACK}/lib/libaio.so.1" ]; }; then
  _envbuild flags CFLAGS "-I${_ENVBUILD_STACK}/include"
  _envbuild flags LDFLAGS "-L${_ENVBUILD_STACK}/lib -Wl,-rpath,${_ENVBUILD_STACK}/lib"
  _envbuild prepend CPATH "${_ENVBUILD_STACK}/include"
  _envbuild prepend LIBRARY_PATH "${_ENVBUILD_STACK}/lib"
  _envbuild prepend LD_RUN_PATH "${_ENVBUILD_STACK}/lib"
fi

# CUDA
[ -e "${_ENVBUILD_STACK}/bin/nvcc" ] && _envbuild capture 'offer_cuda_home "${_ENVBUILD_STACK}"'
_envbuild capture 'link_stubs "${_ENVBUILD_STACK}"'

# GPUs
_envbuild set TORCH_CUDA_ARCH_LIST 9.0
_envbuild set CUDAARCHS 90

# JIT caches
_envbuild capture 'name_contents "${_ENVBUILD_STACK}"'
if [ -n "${XDG_CACHE_HOME-}${HOME-}" ]; then
  _envbuild default TORCH_EXTENSIONS_DIR "${XDG_CACHE_HOME:-${HOME-}/.cache}/envbuild-jit/${USER-}/x86_64-icelake-server-${_ENVBUILD_CONTENTS-}/torch_extensions"
  _envbuild default TORCHINDUCTOR_CACHE_DIR "${XDG_CACHE_HOME:-${HOME-}/.cache}/envbuild-jit/${USER-}/x86_64-icelake-server-${_ENVBUILD_CONTENTS-}/torchinductor"
  _envbuild default TRITON_CACHE_DIR "${XDG_CACHE_HOME:-${HOME-}/.cache}/envbuild-jit/${USER-}/x86_64-icelake-server-${_ENVBUILD_CONTENTS-}/triton"
  _envbuild default CUPY_CACHE_DIR "${XDG_CACHE_HOME:-${HOME-}/.cache}/envbuild-jit/${USER-}/x86_64-icelake-server-${_ENVBUILD_CONTENTS-}/cupy"
fi

_envbuild end
# checksum: 117bbf4f2b0c64538be1150bcea874f7
