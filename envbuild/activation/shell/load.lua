-- Lmod notes the earlier value only the first time, and would restore that one ever after.
local function push(name, value)
  local stack = "__LMOD_STACK_" .. name
  if mode() == "load" and not env(stack):find(":") then
    remove_path(stack, env(stack) ~= "" and env(stack) or "none")
    if env(name) ~= "" then pushenv(name, env(name)) end
  end
  pushenv(name, value)
end

-- Until this command ends, a child cannot learn from Lmod what it has loaded, so it is told.
local earlier = ""
for _, name in ipairs{"LD_LIBRARY_PATH", "PYTHONPATH"} do
  earlier = earlier .. "export _envbuild_before_" .. name .. "=" .. quoted(env(name)) .. "; "
end
for _, name in ipairs(site_modules) do depends_on(name) end
if mode() ~= "load" and mode() ~= "show" then return end

-- activate.sh decides the changes. This only applies and records them.
local record = {}
local command = earlier .. "_envbuild_for=" .. (mode() == "load" and "module" or "show") .. '; . "$0"'
for value, action, name in ask("/bin/sh", command, script) do
  if action == "set" or action == "unset" then
    push(name, action == "set" and value)
  else
    (action == "prepend" and prepend_path or append_path)(name, value)
    name = name .. "=" .. value:gsub("[^%w/._-]", function(c) return string.format("%%%02X", c:byte()) end)
  end
  table.insert(record, name)
end
if #record == 0 then LmodError("envbuild: " .. script .. " failed") end
if #site_modules > 0 then setenv("_ENVBUILD_MODULE_NEEDS", table.concat(site_modules, " ")) end
setenv(record_name, table.concat(record, " "))
