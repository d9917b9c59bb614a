# Modules before 5.1 has no pushenv, and cannot restore an earlier value.
if {[info commands pushenv] eq ""} {
  proc pushenv {name value} { setenv $name $value }
}

proc env {name} {
  if {[info exists ::env($name)]} { return $::env($name) }
}

# A newer generation may have replaced this file since it was loaded, so unloading follows
# the record that loading left in the environment: words that read NAME or NAME=ENTRY.
if {[module-info mode remove]} {
  foreach {- name is_list entry} [regexp -all -inline {(\w+)(=?)(\S*)} [env $record_name]] {
    if {$is_list eq ""} {
      pushenv $name ""
    } else {
      prepend-path $name [encoding convertfrom utf-8 [subst -nocommands -novariables [string map {% \\u00} $entry]]]
    }
  }
  setenv $record_name ""
  setenv _ENVBUILD_MODULE ""
  return
}

if {[env _ENVBUILD_MODULE] ni [list "" [module-info name]]} {
  conflict [env _ENVBUILD_MODULE]
}
setenv _ENVBUILD_MODULE [module-info name]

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
    set { pushenv $name $value }
    flags { pushenv $name [before_flags $name $value] }
    prepend - append {
      if {$value eq ""} return
      $action-path $name $value
      append name =
      foreach byte [split [encoding convertto utf-8 $value] ""] {
        if {![regexp {[A-Za-z0-9/._-]} $byte]} { set byte [format %%%02X [scan $byte %c]] }
        append name $byte
      }
    }
    default { pushenv $name [or_default $name $value] }
  }
  append ::record " $name"
}

proc take_output_of {command} {
  if {![module-info mode load] || [catch {exec /bin/sh -c $command 2>@stderr} output]} return
  foreach {- value action name} [regexp -all -inline {=([^\n]*)\n(\w+) (\w+)} $output] {
    change $action $name [string map {\x02 \n} $value]
  }
}
