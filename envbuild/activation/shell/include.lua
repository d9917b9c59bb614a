-- `help`, `whatis` and `spider` never get as far as the generation's own file.
if mode() ~= "load" and mode() ~= "show" then return end
posix.setenv("_ENVBUILD_MODULE_WRAPPED", "1")
assert(loadfile(modulefile, "t", _ENV))()
posix.setenv("_ENVBUILD_MODULE_WRAPPED", nil)
