local function env(name)
  return ((os.getenv(name) or ""):gsub("\n", " "))
end

local function say(text)
  if mode() == "load" then io.stderr:write("envbuild: " .. text .. "\n") end
end

-- A newer generation may have replaced this file since it was loaded, so unloading follows
-- the record that loading left in the environment: words that read NAME or NAME=ENTRY.
local function undo_record()
  if env("_ENVBUILD_MODULE_RECORD") ~= "" then record_name = env("_ENVBUILD_MODULE_RECORD") end
  local words = {}
  for word in env(record_name):gmatch("%S+") do table.insert(words, 1, word) end
  local conda_took_over = (tonumber(env("CONDA_SHLVL")) or 0) > 0 and env("CONDA_PREFIX") ~= env("ENVBUILD_PREFIX")
  for _, word in ipairs(words) do
    local name, is_list, entry = word:match("([%w_]+)(=?)(.*)")
    if is_list ~= "" then
      prepend_path(name, (entry:gsub("%%(%x%x)", function(code) return string.char(tonumber(code, 16)) end)))
    elseif name == "CONDA_PREFIX" and conda_took_over then
      setenv("__LMOD_STACK_CONDA_PREFIX", "")
    else
      pushenv(name, "")
    end
  end
  for name in env("_ENVBUILD_MODULE_NEEDS"):gmatch("%S+") do depends_on(name) end
  for _, name in ipairs{record_name, "_ENVBUILD_MODULE", "_ENVBUILD_MODULE_RECORD", "_ENVBUILD_MODULE_NEEDS"} do
    setenv(name, "")
  end
end

local function without(value, added)
  local separator = added:sub(1, 1)
  value = separator .. value .. separator
  local first, last = value:find(added .. separator, 1, true)
  return (first and value:sub(1, first) .. value:sub(last + 1) or value):sub(2, -2)
end

-- Undoes an activation script, from the variables that deactivate.sh describes.
local function leave_script()
  for name in env("_ENVBUILD_CHANGED"):gmatch("%S+") do
    local value, count = env(name), 1
    while env("_ENVBUILD_ADD" .. count .. "_" .. name) ~= "" do
      value = without(value, env("_ENVBUILD_ADD" .. count .. "_" .. name))
      unsetenv("_ENVBUILD_ADD" .. count .. "_" .. name)
      count = count + 1
    end
    if env(name) ~= env("_ENVBUILD_NEW_" .. name) then
      if value ~= env(name) then setenv(name, value) end
    elseif os.getenv("_ENVBUILD_OLD_" .. name) then
      setenv(name, env("_ENVBUILD_OLD_" .. name))
    else
      unsetenv(name)
    end
    for _, kind in ipairs{"OLD", "NEW", "PRIVATE"} do unsetenv("_ENVBUILD_" .. kind .. "_" .. name) end
  end
  unsetenv("_ENVBUILD_CHANGED")
end

local function quoted(text)
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

local function steps_from_bash(command)
  -- Lmod gives its children a library path of its own.
  local path = os.getenv("LD_LIBRARY_PATH")
  local start = path and "LD_LIBRARY_PATH=" .. quoted(path) .. " " or "unset LD_LIBRARY_PATH; "
  local bash = isFile("/bin/bash") and "/bin/bash" or "bash"
  return subprocess(start .. bash .. " --norc -p -c " .. quoted(command)):gmatch("=([^\n]*)\n(%a+) ([%w_]+)")
end

local function leave_module(other)
  unload(other)
  -- Lmod fails a command that asked for a module by its short name, unless it is unloaded by that too.
  local short = other:match("(.*)/")
  if short and short ~= myModuleName() then unload(short) end
  if env("_ENVBUILD_MODULE_RECORD") == "" then return end
  -- Its file is gone, since it was retired or renamed, so Lmod has undone nothing.
  for value, action, name in steps_from_bash(". " .. quoted(needed .. "/capture.bash") .. " && leave_lost_module") do
    if name ~= "LOADEDMODULES" and name ~= "_LMFILES_" then
      if action == "put" then setenv(name, (value:gsub("\2", " "))) else unsetenv(name) end
    end
  end
end

if mode() == "load" then
  if not isDir(needed) then LmodError("envbuild: " .. if_gone) end
  if env("_ENVBUILD_CHANGED") ~= "" then leave_script() end
  local other = os.getenv("_ENVBUILD_MODULE") or os.getenv("LMOD_FAMILY_ENVBUILD")
  if other and other ~= myModuleFullName() and other ~= myModuleName() then leave_module(other) end
  setenv("_ENVBUILD_MODULE", myModuleFullName())
end
family("envbuild")
if own_family then family(own_family) end
if mode() == "unload" then
  -- A script or another module may have replaced this one already.
  if env("_ENVBUILD_MODULE") == "" or env("_ENVBUILD_MODULE") == myModuleFullName() then undo_record() end
  return
end
