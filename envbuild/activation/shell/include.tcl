if {[module-info mode load] || [module-info mode display]} {
  set is_wrapped 1
  source $modulefile
  unset is_wrapped
}
