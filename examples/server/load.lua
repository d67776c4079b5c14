-- For wrk: good requests of both kinds in turn, with every answer checked. Arguments: a text file and its gzip.

local threads = {}
function setup(thread) table.insert(threads, thread) end

local function content(path) return assert(io.open(path, "rb")):read("*a") end

function init(arguments)
  text, wrong, turn = content(arguments[1]), 0, 0
  requests = {wrk.format("POST", "/inflate", nil, content(arguments[2])), wrk.format("POST", "/heartbeat", {}, "5:hello")}
end

function request()
  turn = turn % 2 + 1
  return requests[turn]
end

function response(status, _, body)
  if status ~= 200 or (body ~= text and body ~= "hello") then wrong = wrong + 1 end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do failed = failed + thread:get("wrong") end
  print(string.format("%d good requests, %d failed", summary.requests, failed))
end
