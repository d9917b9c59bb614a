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

# During a switch or a reload, what the unload has just unset is still there, empty.
proc is_set {name} {
  return [expr {[info exists ::env($name)] && ([info commands getenv] eq "" || [env $name] ne "" || [getenv $name unset] eq "")}]
}

# Runs a shell's command with a path as its $0. Returns the value, action and name of each step.
proc ask {shell command path} {
  set unset {}
  foreach name [array names ::env] {
    if {[env $name] eq "" && ![is_set $name]} { lappend unset -u $name }
  }
  if {[catch {exec /usr/bin/env {*}$unset {*}$shell -c $command $path 2>@stderr} output]} return
  return [regexp -all -inline {=([^\n]*)\n(\w+) (\w+)} [string map {\x02 " "} $output]]
}

# Applies the changes by which bash leaves another stack. Unloading does not undo them.
proc leave {command} {
  set bash [expr {[file executable /bin/bash] ? "/bin/bash" : "bash"}]
  foreach {- value action name} [ask [list $bash --norc -p] $command $::needed] {
    if {$action eq "put"} { setenv $name $value } else { unsetenv $name }
  }
}

# Modules cannot unload one whose file is gone, since it was retired or renamed.
proc leave_module {other} {
  set file [lindex [split [env _LMFILES_] :] [lsearch -exact [split [env LOADEDMODULES] :] $other]]
  if {$file eq "" || [file exists $file]} { module unload $other; return }
  leave {. "$0/capture.bash" && leave_lost_module}
}

if {[module-info mode load]} {
  if {![file isdirectory $needed]} {
    puts stderr "envbuild: $if_gone"
    break
  }
  if {[env _ENVBUILD_CHANGED] ne ""} {
    leave {
@LEAVE_SCRIPT@}
  }
  if {[env _ENVBUILD_MODULE] ni [list "" [module-info name]]} { leave_module [env _ENVBUILD_MODULE] }
  setenv _ENVBUILD_MODULE [module-info name]
}
join_family $own_family
