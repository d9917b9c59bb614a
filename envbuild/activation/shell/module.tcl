proc env {name} {
  if {[info exists ::env($name)]} { return [string map {\n " "} $::env($name)] }
}

# A newer generation may have replaced this file since it was loaded, so unloading follows the
# record that loading left in the environment. Its words read NAME=ENTRY, NAME+PUSHED,
# NAME-EARLIER or, for a variable that was unset, NAME.
if {[module-info mode remove]} {
  foreach word [lreverse [split [env $record_name]]] {
    if {![regexp {(\w+)(.?)(.*)} $word - name kind text]} continue
    set text [encoding convertfrom utf-8 [subst -nocommands -novariables [string map {% \\u00} $text]]]
    switch -- $kind {
      = { prepend-path $name $text }
      + { pushenv $name $text }
      - { unsetenv $name $text }
      default { setenv $name "" }
    }
  }
  setenv $record_name ""
  setenv _ENVBUILD_MODULE ""
  continue
}

if {[env _ENVBUILD_MODULE] ni [list "" [module-info name]]} {
  conflict [env _ENVBUILD_MODULE]
}
setenv _ENVBUILD_MODULE [module-info name]

proc word_for {name kind text} {
  foreach byte [split [encoding convertto utf-8 $text] ""] {
    if {![regexp {[A-Za-z0-9/._-]} $byte]} { set byte [format %%%02X [scan $byte %c]] }
    append kind $byte
  }
  return $name$kind
}

# During a switch or a reload, what the unload has just unset is still there, empty.
proc is_set {name} {
  return [expr {[info exists ::env($name)] && ([info commands getenv] eq "" || [env $name] ne "" || [getenv $name unset] eq "")}]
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

proc or_default {name value} {
  if {[env $name] ne ""} { return [env $name] }
  return $value
}

proc before_flags {name value} {
  if {[env $name] ne ""} { return "$value [env $name]" }
  return $value
}

# Takes a step whose value is known only now, and records it.
proc change {action name value} {
  switch $action {
    set { push $name $value }
    flags { push $name [before_flags $name $value] }
    prepend - append {
      if {$value eq ""} return
      lappend ::record [word_for $name = $value]
      $action-path $name $value
    }
    default { push $name [or_default $name $value] }
  }
}

proc take_output_of {command} {
  if {![module-info mode load] || [catch {exec /bin/sh -c $command 2>@stderr} output]} return
  foreach {- value action name} [regexp -all -inline {=([^\n]*)\n(\w+) (\w+)} $output] {
    change $action $name [string map {\x02 " "} $value]
  }
}
