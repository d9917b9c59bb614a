# The `imports` check. Each package is loaded in a process of its own, and then all of them together.

package_names=() package_extras=() package_loadables=() package_is_proven=()

# ---- Saying what to load

# Arguments: a package's name, its unmet extras, and each of its loadables, as loadables.py has them.
add_package() {
  local IFS=$'\n'
  package_names+=("$1") package_extras+=("$2") package_loadables+=("${*:3}") package_is_proven+=("")
}

# The same for a package of a layer's base, which is only imported together with the layer's own.
add_proven_package() {
  add_package "$@"
  package_is_proven[${#package_names[@]} - 1]=1
}

# For a distribution that was built after this script was written. Argument: its name.
add_built_package() {
  local lines
  ask "$python" "$probes/loadables.py" "$prefix" "$1" "${site_packages[@]}"
  mapfile -t lines <<< "$answer"
  if [[ $code != 0 ]]; then
    fail imports "listing the modules of $1" "$how_to_restore" "$1"
  elif ((${#lines[@]} > 1)); then
    add_package "$1" "${lines[@]}"
  fi
}

# Horovod may be built late too. Arguments: its binding, and a pattern for the compiled code.
add_horovod_binding() {
  ! in_site_packages "$2" || add_package "" "" "main"$'\t'"$1"$'\t'"$1"
}

# ---- Each package alone

check_imports() {
  local at own=() together=() loaded is_anything_new=
  for at in "${!package_names[@]}"; do
    [[ -n ${package_is_proven[at]} ]] || own+=("$at")
  done
  side_by_side load_package "${own[@]}"
  for at in "${!package_names[@]}"; do
    if [[ -n ${package_is_proven[at]} ]]; then
      together+=("${package_loadables[at]%%$'\n'*}")
    elif [[ -e $scratch/loads.$at ]]; then
      mapfile -t loaded < "$scratch/loads.$at"
      together+=("${loaded[@]}") is_anything_new+=1
    fi
  done
  # One package's modules have just been imported together.
  [[ -n $is_anything_new ]] && ((${#package_names[@]} > 1 && ${#together[@]} > 1)) || return 0
  side_by_side load_together forwards backwards
}

# Load a package's modules and programs, and note the modules that load. Argument: its index.
load_package() {
  local package=${package_names[$1]} pending outcomes rank name first at most path
  mapfile -t pending <<< "${package_loadables[$1]}"
  first=${pending[0]} most=${#pending[@]}
  while ((${#pending[@]})); do
    load "$loaded_files" "${package_extras[$1]}" "${pending[@]:0:most}"
    if [[ $code != 0 ]] && ((${#outcomes[@]} == most || ${#outcomes[@]} == ${#pending[@]})); then
      # It crashed at its very end, and only loading them one by one shows why.
      ((${#outcomes[@]} == 1)) || { most=1; continue; }
      outcomes=()
    fi
    for at in "${!outcomes[@]}"; do
      IFS=$'\t' read -r rank name _ <<< "${pending[at]}"
      if [[ -n ${outcomes[at]} ]]; then
        report imports passed "note: $name, of $package, ${outcomes[at]}" "" "$name"
      else
        report imports passed "$(describe "$name")" "" "$name"
        [[ $name == */* || $rank == stray ]] || echo "${pending[at]}" >> "$scratch/loads.$1"
      fi
      [[ $name != tensorflow ]] || explain_tensorrt_warning
    done
    pending=("${pending[@]:${#outcomes[@]}}")
    # What fails after others is tried again in a new process, as a user would load it.
    ((${#outcomes[@]} == 0)) || continue
    IFS=$'\t' read -r rank name _ <<< "${pending[0]}"
    path=$(waived_of "$name" ${package:+"$package"})
    judge imports "$(describe "$name" "$package")" "$(next_step "${package:-$name}")" "$path"
    [[ ${pending[0]} != "$first" || $rank != main ]] || return 0 # The rest would fail alike.
    pending=("${pending[@]:1}")
  done
}

# Attempt to load some loadables in one process, and set `outcomes` to those of the ones that did.
# Arguments: a directory for memory maps or "", the unmet extras, and the loadables.
load() {
  local progress was_denied
  progress=$(mktemp "$scratch/XXXXXX")
  # Only what fails when it is denied a write to the environment is tried again, and let write.
  for was_denied in "" 1; do
    [[ -z $was_denied || ($code != 0 && -e $progress.denied) ]] || break
    : > "$progress"
    # As a file, the probe would put its own directory on the path, and be run again by a spawn.
    attempt "$python" -c "$(< "$probes/load.py")" "$prefix" "$probes" "$progress" "$@"
  done
  mapfile -t outcomes < "$progress"
  if [[ $code == 0 ]] && ((${#outcomes[@]} < $# - 2)); then
    code=1 output+=$'\nIt ended the process.'
  fi
}

# Print the first of some names for one failure that a waiver matches, or else the very first.
waived_of() {
  local name
  for name; do
    [[ -z $(waiver_reason imports "$name") ]] || { printf %s "$name"; return; }
  done
  printf %s "$1"
}

# Print what is attempted. Arguments: a module or a program, and perhaps its package.
describe() {
  [[ $1 == */* ]] && printf 'loading %s' "$1" || printf 'import %s' "$1"
  [[ -z ${2-} || $2 == "$1" ]] || printf ' (of %s)' "$2"
}

# Print the remedy for the last attempt's failure. Argument: the package.
next_step() {
  local said missing=".*No module named '?([[:alnum:]_.]+)" at
  local no_library='cannot open shared object|[Uu]nable to find .*library|not (find|locate) .*library'
  local numpy_1='compiled using NumPy 1|numpy\.dtype size changed|_ARRAY_API not found'
  numpy_1+='|numpy\.core\.[[:alnum:]_]+ failed to import|removed in (the )?NumPy 2'
  said=$(last_lines 8)
  if [[ $output == *"compiled against API version"* ]]; then
    echo "$1 was built for a newer numpy: raise numpy's version in the recipe"
  elif [[ $said =~ $numpy_1 || ($output =~ $numpy_1 && ! $said =~ $missing) ]]; then
    echo "$1 was made for NumPy 1: add \`numpy<2\` to the recipe, or choose a newer $1"
  elif [[ $output == *"module 'numpy' has no attribute"* ]]; then
    echo "$1 uses a name that numpy has dropped: add \`numpy<1.24\` to the recipe, or choose a newer $1"
  elif [[ $output == *"Descriptors cannot "*"be created directly"* ]]; then
    echo "$1 was made for protobuf 3: add \`protobuf<3.21\` to the recipe, or choose a newer $1"
  elif [[ $said == *"undefined symbol"* || $said == *"' not found (required by"* ]]; then
    echo "$1 was built against another version of a library: pin that one, or choose another build of $1"
  elif [[ $said =~ $no_library ]]; then
    echo "add the package that has that library to the recipe's \`dependencies\`, or declare it as an external"
  elif [[ $said =~ $missing ]]; then
    for at in "${!dropped_modules[@]}"; do
      [[ ${dropped_modules[at]} == "${BASH_REMATCH[1]}" ]] || continue
      echo "$1 needs ${BASH_REMATCH[1]}, which has been dropped: ${dropped_remedies[at]}, or choose a newer $1"
      return
    done
    echo "add the package that has ${BASH_REMATCH[1]} to the recipe, or choose another version of $1"
  else
    echo "pin versions that work together, or add what $1 lacks, in the recipe"
  fi
}

# The `tensorrt` check is a note on a warning of TensorFlow's that users ask about.
explain_tensorrt_warning() {
  local warning='TF-TRT Warning|not find TensorRT|TensorRT not found|libnvinfer'
  [[ $output =~ $warning ]] || return 0
  report tensorrt passed \
    "note: TensorFlow warns that it cannot find TensorRT. Training does not use it" \
    "add tensorrt to the recipe only if you convert models for inference" tensorflow
}

# ---- All together

# Import `together` in one process, and report each clash. Argument: forwards or backwards.
load_together() {
  local order=() each culprits outcomes is_clean=1
  for each in "${together[@]}"; do
    each=main$'\t'${each#*$'\t'}
    [[ $1 == forwards ]] && order+=("$each") || order=("$each" "${order[@]}")
  done
  while ((${#order[@]} > 1)) && ! loads_in_order "${order[@]}"; do
    find_culprits
    ((${#culprits[@]} == 1)) || { report_clash; is_clean=; }
    for each in "${!order[@]}"; do
      [[ ${order[each]} != "${culprits[${#culprits[@]} - 1]}" ]] || unset "order[each]"
    done
    order=("${order[@]}")
  done
  [[ -z $is_clean ]] || report imports passed "${#order[@]} modules import together, $1"
}

loads_in_order() {
  local time_limit=$((time_limit * ($# < 4 ? $# : 4)))
  load "" "" "$@"
  [[ $code == 0 ]]
}

# Set `culprits` to the fewest of `order` that still fail, and leave their failure as the last one.
find_culprits() {
  local at=0 step failure=("$code" "$output")
  culprits=("${order[@]:0:${#outcomes[@]}+1}")
  # Leave out ever smaller runs of them, wherever the rest still fails.
  for ((step = (${#culprits[@]} + 1) / 2; step > 0; step = step == 1 ? 0 : (step + 1) / 2)); do
    for ((at = 0; at < ${#culprits[@]} && step < ${#culprits[@]}; )); do
      if loads_in_order "${culprits[@]:0:at}" "${culprits[@]:at+step}"; then
        at=$((at + step))
      else
        culprits=("${culprits[@]:0:at}" "${culprits[@]:at+step}") failure=("$code" "$output")
      fi
    done
  done
  code=${failure[0]} output=${failure[1]}
}

report_clash() {
  local names=("${culprits[@]##*$'\t'}") listed path
  printf -v listed '%s, ' "${names[@]}"
  listed=${listed%, }
  path=$(waived_of "${listed// /}" "${names[@]}")
  if is_quarrel_with_a_tool; then
    report imports passed "note: import $listed raises an error in that order, with no library at fault$(last_lines 1)" "" "$path"
  else
    fail imports "import $listed, in that order," \
      "each imports alone: choose versions that were built for each other, or put them in separate recipes" "$path"
  fi
}

# Whether the clash is an exception that involves a tool in pure Python, as pip's with setuptools.
# Such a package is run, and not imported beside others.
is_quarrel_with_a_tool() {
  local name maps of_loader='(Import|OS)Error: '
  [[ $code == 1 && $output == *Traceback* && ! $(last_lines 3) =~ $of_loader ]] || return 1
  for name in "${names[@]}"; do
    maps=$loaded_files/$name
    [[ -e $prefix/bin/$name && -e $maps && $(< "$maps") != */site-packages/* ]] && return
  done
  return 1
}
