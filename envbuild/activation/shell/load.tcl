proc word_for {name kind text} {
  foreach byte [split [encoding convertto utf-8 $text] ""] {
    if {![regexp {[A-Za-z0-9/._-]} $byte]} { set byte [format %%%02X [scan $byte %c]] }
    append kind $byte
  }
  return $name$kind
}

# pushenv came with Modules 5.1. It loses a value that holds a colon, that it gets twice, or whose
# stack the same command has emptied. With no earlier value, it leaves its own to the next load.
proc can_push {name value} {
  if {[info commands pushenv] eq "" || [info exists ::before_push($name)]} { return 0 }
  set stack __MODULES_PUSHENV_$name
  if {[info exists ::env($stack)] && [env $stack] eq ""} { return 0 }
  return [expr {[is_set $name] && ![regexp {[:&]} $value[env $name]]}]
}

proc push {name value} {
  set earlier [word_for $name [expr {[is_set $name] ? "-" : ""}] [env $name]]
  if {[can_push $name $value]} {
    set ::before_push($name) $earlier
    lappend ::record [word_for $name + $value]
    pushenv $name $value
  } else {
    # setenv discards pushenv's stack.
    set pushed_at [lsearch $::record "$name+*"]
    if {$pushed_at >= 0} { lset ::record $pushed_at $::before_push($name) }
    lappend ::record $earlier
    setenv $name $value
  }
}

# activate.sh decides the changes. This only applies and records them.
proc apply_changes {mode} {
  set ::record {}
  foreach {- value action name} [ask /bin/sh "_envbuild_for=$mode; . \"\$0\"" $::script] {
    switch $action {
      set { push $name $value }
      unset { lappend ::record [word_for $name - [env $name]]; unsetenv $name }
      default { lappend ::record [word_for $name = $value]; $action-path $name $value }
    }
  }
  if {![llength $::record]} { error "envbuild: $::script failed" }
  if {[llength $::site_modules]} { setenv _ENVBUILD_MODULE_NEEDS $::site_modules }
  setenv $::record_name $::record
}

foreach name $site_modules { module load $name }
if {[module-info mode load]} { apply_changes module } elseif {[module-info mode display]} { apply_changes show }
