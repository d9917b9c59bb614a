# Puts CUDA's stand-in for the driver last on the link path. It looks in the toolkits that the
# arguments name, and in those that a module has made known, in any of the ways that modules do.
link_stubs() {
  local nvcc=$(command -v nvcc) root folders folder
  IFS=: read -ra folders <<<"${LIBRARY_PATH-}:${LD_LIBRARY_PATH-}"
  for root in "$@" "${CUDA_HOME-}" "${CUDA_ROOT-}" "${CUDA_PATH-}" "${nvcc%/bin/nvcc}" "${folders[@]}"; do
    for folder in "$root"/{,lib64/,lib/,targets/*/lib/}stubs; do
      [[ $root == /* && -e $folder/libcuda.so ]] && _eb_print append LIBRARY_PATH "$folder" && return
    done
  done
  return 0
}
