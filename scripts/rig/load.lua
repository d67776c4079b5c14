-- For wrk. Arguments: a file with the request's body, which may be empty, and then files with the right answers.

local threads = {}
function setup(thread) table.insert(threads, thread) end

local function content(path) return assert(io.open(path, "rb")):read("*a") end

function init(arguments)
  wrong, is_right = 0, {}
  for index = 2, #arguments do is_right[content(arguments[index])] = true end
  wrk.headers["Accept-Encoding"] = "gzip"
  if content(arguments[1]) ~= "" then wrk.method, wrk.body = "POST", content(arguments[1]) end
end

function response(status, _, body)
  if status ~= 200 or not is_right[body] then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do failed = failed + thread:get("wrong") end
  print(string.format('{"requests":%d,"failed":%d,"seconds":%f,"p50_us":%d,"p99_us":%d}', summary.requests, failed,
                      summary.duration / 1e6, latency:percentile(50), latency:percentile(99)))
end
