local record, needs = {}, {}

-- Lmod notes the earlier value only the first time, and would restore that one ever after.
local function push(name, value)
  local stack = "__LMOD_STACK_" .. name
  if mode() == "load" and not env(stack):find(":") then
    remove_path(stack, env(stack) ~= "" and env(stack) or "none")
    if env(name) ~= "" then pushenv(name, env(name)) end
  end
  pushenv(name, value)
end

-- Takes a step, and records it.
local function change(action, name, value)
  if action == "prepend" or action == "append" then
    if value == "" then return end
    (action == "prepend" and prepend_path or append_path)(name, value)
    name = name .. "=" .. value:gsub("[^%w/._-]", function(c) return string.format("%%%02X", c:byte()) end)
  elseif action == "unset" then
    if not os.getenv(name) then return end
    push(name, false)
  elseif action == "default" and env(name) ~= "" then
    return
  else
    push(name, action == "flags" and env(name) ~= "" and value .. " " .. env(name) or value)
  end
  table.insert(record, name)
end

local function take_output_of(command)
  if mode() ~= "load" then return end
  for value, action, name in steps_from_bash(command) do
    change(action, name, (value:gsub("\2", " ")))
  end
end

local function need_module(name)
  table.insert(needs, name)
  depends_on(name)
end

local function exists(path)
  return lfs.attributes(path) ~= nil
end

local function is_program(name)
  for folder in env("PATH"):gmatch("[^:]+") do
    if isFile(folder .. "/" .. name) then return true end
  end
  return false
end
