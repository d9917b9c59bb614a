set record {}
set needs {}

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

# Takes a step, and records it.
proc change {action name value} {
  switch $action {
    set { push $name $value }
    flags {
      if {[env $name] ne ""} { append value " " [env $name] }
      push $name $value
    }
    prepend - append {
      if {$value eq ""} return
      lappend ::record [word_for $name = $value]
      $action-path $name $value
    }
    unset {
      if {![is_set $name]} return
      lappend ::record [word_for $name - [env $name]]
      unsetenv $name
    }
    default { if {[env $name] eq ""} { push $name $value } }
  }
}

proc take_output_of {command} {
  if {![module-info mode load]} return
  foreach {- value action name} [steps_from_bash $command] { change $action $name $value }
}

proc need_module {name} {
  lappend ::needs $name
  module load $name
}

proc is_program {name} {
  foreach folder [split [env PATH] :] {
    if {[file executable $folder/$name]} { return 1 }
  }
  return 0
}
