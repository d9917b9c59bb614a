-- A newer generation may have replaced this file since it was loaded, so unloading follows
-- the record that loading left in the environment: words that read NAME or NAME=ENTRY.
if mode() == "unload" then
  local words = {}
  for word in (os.getenv(record_name) or ""):gmatch("%S+") do table.insert(words, 1, word) end
  for _, word in ipairs(words) do
    local name, is_list, entry = word:match("([%w_]+)(=?)(.*)")
    if is_list == "" then
      pushenv(name, "")
    else
      prepend_path(name, (entry:gsub("%%(%x%x)", function(code) return string.char(tonumber(code, 16)) end)))
    end
  end
  setenv(record_name, "")
  return
end

local function env(name)
  return ((os.getenv(name) or ""):gsub("\n", " "))
end

local function or_default(name, value)
  return env(name) ~= "" and env(name) or value
end

local function before_flags(name, value)
  return env(name) ~= "" and value .. " " .. env(name) or value
end

-- Takes a step whose value is known only now, and records it.
local function change(action, name, value)
  if action == "prepend" or action == "append" then
    if value == "" then return end
    (action == "prepend" and prepend_path or append_path)(name, value)
    name = name .. "=" .. value:gsub("[^%w/._-]", function(c) return string.format("%%%02X", c:byte()) end)
  elseif action == "default" then
    pushenv(name, or_default(name, value))
  else
    pushenv(name, action == "flags" and before_flags(name, value) or value)
  end
  record = record .. " " .. name
end

local function take_output_of(command)
  if mode() ~= "load" then return end
  for value, action, name in subprocess(command):gmatch("=([^\n]*)\n(%a+) ([%w_]+)") do
    change(action, name, (value:gsub("\2", " ")))
  end
end
