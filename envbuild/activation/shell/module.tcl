proc env {name} {
  if {[info exists ::env($name)]} { return [string map {\n " "} $::env($name)] }
}

proc say {text} {
  if {[module-info mode load]} { puts stderr "envbuild: $text" }
}

# Modules has had families since 5.1, and by itself only refuses a second member.
proc join_family {name} {
  if {$name eq "" || [info commands family] eq ""} return
  set other [env MODULES_FAMILY_[string toupper $name]]
  if {[module-info mode load] && $other ne ""} { module unload $other }
  family $name
}

# A newer generation may have replaced this file since it was loaded, so unloading follows the
# record that loading left in the environment. Its words read NAME=ENTRY, NAME+PUSHED,
# NAME-EARLIER or, for a variable that was unset, NAME.
if {[module-info mode remove]} {
  join_family $own_family
  if {[env _ENVBUILD_MODULE] ne [module-info name]} continue
  if {[env _ENVBUILD_MODULE_RECORD] ne ""} { set record_name [env _ENVBUILD_MODULE_RECORD] }
  foreach word [lreverse [split [env $record_name]]] {
    if {![regexp {(\w+)(.?)(.*)} $word - name kind text]} continue
    if {$name eq "CONDA_PREFIX" && [env CONDA_SHLVL] ni {"" 0} && [env $name] ne [env ENVBUILD_PREFIX]} {
      # The user's conda has taken it over since.
      setenv __MODULES_PUSHENV_$name ""
      continue
    }
    set text [encoding convertfrom utf-8 [subst -nocommands -novariables [string map {% \\u00} $text]]]
    switch -- $kind {
      = { prepend-path $name $text }
      + { pushenv $name $text }
      - { unsetenv $name $text }
      default { setenv $name "" }
    }
  }
  foreach name [lreverse [env _ENVBUILD_MODULE_NEEDS]] { module load $name }
  foreach name [list $record_name _ENVBUILD_MODULE _ENVBUILD_MODULE_RECORD _ENVBUILD_MODULE_NEEDS] {
    setenv $name ""
  }
  continue
}

# Undoes an activation script, from the variables that deactivate.sh describes.
proc leave_script {} {
  foreach name [env _ENVBUILD_CHANGED] {
    set value [env $name]
    for {set count 1} {[set added [env _ENVBUILD_ADD${count}_$name]] ne ""} {incr count} {
      set separator [string index $added 0]
      set value [string range [string map [list $added$separator $separator] $separator$value$separator] 1 end-1]
      unsetenv _ENVBUILD_ADD${count}_$name
    }
    if {[env $name] ne [env _ENVBUILD_NEW_$name]} {
      if {$value ne [env $name]} { setenv $name $value }
    } elseif {[info exists ::env(_ENVBUILD_OLD_$name)]} {
      setenv $name [env _ENVBUILD_OLD_$name]
    } else {
      unsetenv $name
    }
    foreach kind {OLD NEW PRIVATE} { unsetenv _ENVBUILD_${kind}_$name }
  }
  unsetenv _ENVBUILD_CHANGED
}

# During a switch or a reload, what the unload has just unset is still there, empty.
proc is_set {name} {
  return [expr {[info exists ::env($name)] && ([info commands getenv] eq "" || [env $name] ne "" || [getenv $name unset] eq "")}]
}

proc steps_from_bash {command} {
  set bash [expr {[file executable /bin/bash] ? "/bin/bash" : "bash"}]
  set unset {}
  foreach name [array names ::env] {
    if {[env $name] eq "" && ![is_set $name]} { lappend unset -u $name }
  }
  if {[catch {exec /usr/bin/env {*}$unset $bash --norc -p -c $command 2>@stderr} output]} return
  return [regexp -all -inline {=([^\n]*)\n(\w+) (\w+)} [string map {\x02 " "} $output]]
}

# Modules cannot unload one whose file is gone, since it was retired or renamed.
proc leave_module {other} {
  set file [lindex [split [env _LMFILES_] :] [lsearch -exact [split [env LOADEDMODULES] :] $other]]
  if {$file eq "" || [file exists $file]} { module unload $other; return }
  set library [string map {' '\\''} $::needed/capture.bash]
  foreach {- value action name} [steps_from_bash ". '$library' && leave_lost_module"] {
    if {$action eq "put"} { setenv $name $value } else { unsetenv $name }
  }
}

if {[module-info mode load]} {
  if {![file isdirectory $needed]} {
    puts stderr "envbuild: $if_gone"
    break
  }
  if {[env _ENVBUILD_CHANGED] ne ""} leave_script
  if {[env _ENVBUILD_MODULE] ni [list "" [module-info name]]} { leave_module [env _ENVBUILD_MODULE] }
  setenv _ENVBUILD_MODULE [module-info name]
}
join_family $own_family
