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

local function quoted(text)
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

-- Runs a shell's command with a path as its $0. Returns the value, action and name of each step.
local function ask(shell, command, path)
  -- Lmod gives its children a library path of its own.
  local libraries = os.getenv("LD_LIBRARY_PATH")
  local start = libraries and "LD_LIBRARY_PATH=" .. quoted(libraries) .. " " or "unset LD_LIBRARY_PATH; "
  local output = subprocess(start .. shell .. " -c " .. quoted(command) .. " " .. quoted(path))
  return output:gsub("\2", " "):gmatch("=([^\n]*)\n(%a+) ([%w_]+)")
end

-- Applies the changes by which bash leaves another stack. Unloading does not undo them.
local function leave(command)
  for value, action, name in ask((isFile("/bin/bash") and "/bin/bash" or "bash") .. " --norc -p", command, needed) do
    if name ~= "LOADEDMODULES" and name ~= "_LMFILES_" then
      if action == "put" then setenv(name, value) else unsetenv(name) end
    end
  end
end

local function leave_module(other)
  unload(other)
  -- Lmod fails a command that asked for a module by its short name, unless it is unloaded by that too.
  local short = other:match("(.*)/")
  if short and short ~= myModuleName() then unload(short) end
  -- If its file is gone, since it was retired or renamed, Lmod has undone nothing.
  if env("_ENVBUILD_MODULE_RECORD") ~= "" then leave('. "$0/capture.bash" && leave_lost_module') end
end

if mode() == "load" then
  if not isDir(needed) then LmodError("envbuild: " .. if_gone) end
  if env("_ENVBUILD_CHANGED") ~= "" then leave([=[
@LEAVE_SCRIPT@]=]) end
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
