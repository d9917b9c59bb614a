# The `gpus` check, and what any check asks about this host's GPUs. A kind of GPU is named as in a
# recipe: cuda, rocm or xpu.

declare -A gpu_makers=([cuda]=NVIDIA [rocm]=AMD [xpu]=Intel)
declare -A gpu_tools=([cuda]=nvidia-smi [rocm]=rocminfo [xpu]=sycl-ls)

# ---- gpus: the frameworks of a GPU variant must compute on each of this host's GPUs

# Arguments: the frameworks' modules. One that may be a CPU build ends in `?`.
check_gpus() {
  local obstacle module
  obstacle=$(gpu_obstacle)
  if [[ -n $obstacle ]]; then
    report gpus skipped "$obstacle" "$on_a_node"
    return
  fi
  for module; do
    # The caller's choice of JAX's backend says nothing about the environment.
    JAX_PLATFORMS= JAX_PLATFORM_NAME= \
      attempt "$python" "$probes/compute.py" "${module%[?]}" "$gpu_kind"
    judge_computation "${module%[?]}" "${module//[^?]/}"
  done
}

# Arguments: the framework's module, and a text that is empty unless it may be a CPU build.
judge_computation() {
  local module=$1 is_optional=$2 count= gpus seen='Devices seen: ([0-9]+)'
  local remedy="compare \`${gpu_tools[$gpu_kind]}\` with the environment's $gpu_title"
  local busy='busy or unavailable|[Oo]ut of memory|OUT_OF_(DEVICE_)?MEMORY|DEVICE_UNAVAILABLE'
  [[ ! $output =~ $seen ]] || count=${BASH_REMATCH[1]}
  [[ $count == 1 ]] && gpus="1 GPU" || gpus="$count GPUs"
  if [[ $code == "$NOTHING_TO_PROBE" ]]; then
    report gpus skipped "$module has no way to list GPUs" "" "$module"
  elif [[ $code == 0 && $count == [1-9]* ]]; then
    report gpus passed "$module computes correctly on $gpus" "" "$module"
  elif [[ $code == 0 && $count == 0 && -n $is_optional ]]; then
    report gpus passed "note: $module uses no GPU, and the recipe asks for none for it" "" "$module"
  elif [[ $code == 0 && $count == 0 ]]; then
    report gpus failed "$module sees none of this host's GPUs" "$remedy" "$module"
  elif [[ $code != late && $(last_lines 8) =~ $busy ]]; then
    report gpus skipped "$module found a GPU of this host busy or full" "$on_a_node" "$module"
  elif [[ -n $is_optional ]]; then
    report gpus warning "$module tries this host's GPUs, and fails$(last_lines 8)" \
      "ask for its CPU build or its GPU build in the recipe" "$module"
  elif [[ -z $count ]]; then
    fail gpus "asking $module for its GPUs" "$remedy" "$module"
  elif has_other_gpu; then
    report gpus skipped "$module cannot compute on a GPU of this host, which the target lacks" \
      "$on_a_node" "$module"
  else
    fail gpus "a computation in $module, which sees $gpus," "$remedy" "$module"
  fi
}

# Print why no framework can be tried here, if that is so.
gpu_obstacle() {
  local driver='CUDA Version *: *(([0-9]+)\.[0-9]+)' hiding=() name
  case $gpu_kind in
    cuda) hiding=(CUDA_VISIBLE_DEVICES) ;;
    rocm) hiding=(ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES) ;;
  esac
  if ! host_has_gpu "$gpu_kind"; then
    echo "this host has no ${gpu_makers[$gpu_kind]} GPU that you may use"
    return
  fi
  for name in "${hiding[@]}"; do
    [[ ! ${!name-0} =~ ^(-1|NoDevFiles)?$ ]] || { echo "$name hides this host's GPUs"; return; }
  done
  if [[ $gpu_kind == cuda && $(nvidia_smi) =~ $driver && ${BASH_REMATCH[2]} -lt $gpu_major ]]; then
    echo "this host's driver (CUDA ${BASH_REMATCH[1]}) is too old for $gpu_title"
  elif [[ ! -e $python ]]; then
    echo "the environment has no Python"
  fi
}

# Whether this host has a GPU that the environment was not made for, as a login node may.
has_other_gpu() {
  local architecture known='^([0-9]+\.[0-9]|[[:lower:]][[:alnum:]]+)$'
  [[ -n $meant_gpus ]] || return 1
  while read -r architecture; do
    [[ ! $architecture =~ $known || " $meant_gpus " == *" $architecture "* ]] || return 0
  done <<< "$("list_${gpu_kind}_gpus")"
  return 1
}

# ---- Whether a failure is only for want of a GPU

# Whether the last attempt asked for a GPU or its driver, and this host has none.
lacked_a_gpu() {
  local wanted
  wanted=$(wanted_gpu_kind)
  # On a GPU of the variant's own kind, a package that asks for another will never work.
  [[ -n $wanted ]] && ! host_has_gpu "${gpu_kind:-$wanted}"
}

# Print the kind of GPU that its last words, and not some earlier warning, asked for.
wanted_gpu_kind() {
  local said absent='\.so[.0-9]*: cannot open shared object file' line=$'[^\n]*'
  local cuda="lib(cuda|nvidia-ml)$absent"
  cuda+='|no NVIDIA driver|[Nn]o CUDA GPUs are available|no CUDA-capable device'
  cuda+='|driver version is insufficient|cuda(Error)?(NoDevice|InsufficientDriver)'
  cuda+='|CUDA_ERROR_NO_DEVICE|NVMLError_(LibraryNotFound|DriverNotLoaded)|0 active drivers'
  cuda+="|(find|found|load)$line (libcuda\.so|CUDA driver)|(libcuda\.so|CUDA driver)${line}not (be )?found"
  local rocm="libdrm(_amdgpu)?$absent|[Nn]o HIP GPUs are available|no ROCm-capable device"
  rocm+='|hipError(NoDevice|InsufficientDriver)|HIP_ERROR_NoDevice|Unable to open /dev/kfd'
  rocm+='|ROCk module is NOT loaded|AMDSMI_STATUS_DRIVER_NOT_LOADED|amdgpu not found in modules'
  local xpu="libze_(loader|intel_gpu)$absent|[Nn]o XPU devices are available"
  xpu+='|No device of requested type|ZE_RESULT_ERROR_UNINITIALIZED'
  said=$(last_lines 3)
  # A crash after a warning is another matter, unless C++ says that this exception ended it.
  [[ $code != late ]] && { ((code < 128)) || [[ $said == *"what():"* ]]; } || return 0
  if [[ $said =~ $cuda ]]; then
    echo cuda
  elif [[ $said =~ $rocm ]]; then
    echo rocm
  elif [[ $said =~ $xpu ]]; then
    echo xpu
  fi
}

# ---- This host's GPUs. Each list has a line for each GPU, with its architecture.

# Argument: the kind.
host_has_gpu() {
  [[ -n $("list_${1}_gpus") ]]
}

list_cuda_gpus() {
  local lines
  # An old driver tells only the names.
  lines=$(nvidia_smi --query-gpu=compute_cap --format=csv,noheader) ||
    lines=$(nvidia_smi --query-gpu=name --format=csv,noheader) || return 0
  echo "$lines"
}

nvidia_smi() {
  timeout 30 nvidia-smi "$@" 2> /dev/null
}

# The kernel's compute driver lists CPUs too, which have no SIMD units. It knows no mere display.
list_rocm_gpus() {
  local file name value units version minor
  can_open /dev/kfd || return 0
  for file in "$host_root"/sys/class/kfd/kfd/topology/nodes/*/properties; do
    units=0 version=0 minor=
    while read -r name value; do
      case $name in
        simd_count) units=$value ;;
        gfx_target_version) version=$value ;; # 90010 is gfx90a.
        drm_render_minor) minor=$value ;;
      esac
    done < "$file"
    ((units)) && can_open "/dev/dri/renderD$minor" || continue
    ((version)) || { echo "?"; continue; }
    printf 'gfx%d%x%x\n' $((version / 10000)) $((version / 100 % 100)) $((version % 100))
  done
} 2> /dev/null

# Only the PCI IDs of Intel's discrete GPUs count, and not those of the display chips in its CPUs.
list_xpu_gpus() {
  local node
  for node in "$host_root"/sys/class/drm/renderD*; do
    can_open "/dev/dri/${node##*/}" || continue
    case $(cat "$node/device/vendor"):$(cat "$node/device/device") in
      0x8086:0x0b[6de]?) echo pvc ;;
      0x8086:0x56??) echo dg2 ;;
      0x8086:0xe2??) echo bmg ;;
    esac
  done
} 2> /dev/null

# Whether a device can be opened. A scheduler denies a job the GPUs that it has not asked for.
can_open() {
  [[ -w $host_root$1 ]] && true < "$host_root$1"
} 2> /dev/null
