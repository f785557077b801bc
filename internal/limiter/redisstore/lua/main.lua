-- Decides a batch of requests at one timestamp. steps.go encodes the arguments and batch.go
-- decodes the reply; package bucket implements the same arithmetic in Go. script.go replaces
-- each "include" line with the file that it names, which shares the local variables.
--
-- KEYS     each key, once
-- ARGV[1]  rules: capacity, tokens, seconds, window, expiry (0 for none), kind
-- ARGV[2]  steps: first and last key index, rule offset, units, caller count, action.
--          A step is executed once for each of its keys.
-- reply    one item for each COMMIT or ADJUST step: the units used if every caller was
--          admitted at this timestamp, or else (admitted, used, last, wait, debt,
--          is reserved), packed. SETTLE and FINISH_RENEWAL steps reply with 1 or 0.
--          A single item is not wrapped in an array, which is slower to send.
--
-- A TEST step computes how many callers fit in one bucket, and a COMMIT step also
-- charges them. A step with a caller count of 0 continues with the callers that fit
-- the previous step, so a request for several buckets tests each and then commits to
-- each. If the first step has a count of 0, the call is a dry run.
--
-- The common path defines no function, because Redis would create it on every call,
-- which costs as much as a decision.
local call, pack, read, keys, rules, steps = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1], ARGV[2]
local RULE_SIZE, STEP_SIZE, TOKEN_SIZE, WINDOW_SIZE, QUOTA_SIZE, SLOT_SIZE, ENTRY_HEADER_SIZE = 41, 17, 17, 25, 25, 16, 10
local TOKEN_TAG, WINDOW_TAG, QUOTA_TAG, COMPOSITE_TAG, UNREADABLE, EXACT_LIMIT = 84, 87, 81, 67, -1, 32
local MINUTE, DAY, FOREVER, MAX_USED, MAX_DEBT_TIME = 60000000, 86400000000, 2^53, 2^52, 1e15
local CONCURRENCY, QUOTA = 1, 2
local COMMIT, ADJUST, RESTORE, CHECK_CLOCK = 1, 2, 4, 5

local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]
-- MGET reports a key of another type as missing, so a miss needs EXISTS. A single key
-- avoids that: GET returns an error, which is a table of size 0.
local singleKey = #keys == 1
local values = singleKey and {redis.pcall('GET', keys[1])} or call('MGET', unpack(keys))
local first = values[1]
if first and #first == 0 and first.err and not first.err:find('WRONGTYPE') then return first end

-- The reply reuses the table of the clock, which saves an allocation.
local reply, replyCount, requested, callers = clock, 0, -1, 0
local rule, capacity, tokens, seconds, window, expiry, kind, lease, deadline
-- The current reservation's record as read and as it will be written, and its current hold.
local record, newRecord, isLeaseLost, stamp, heldGeneration, isRefundable
local recordLifetime, recordDeadline
local areMissesAbsent = singleKey or nil -- nil until the first miss

for step = 1, #steps, STEP_SIZE do
  local firstKey, lastKey, offset, units, count, action = read('<HHHdHB', steps, step)
  if offset ~= rule and offset > 0 then
    capacity, tokens, seconds, window, expiry, kind = read('<dddddB', rules, offset)
    rule, lease, deadline = offset, expiry < MINUTE and expiry or MINUTE, nil
  end

  for key = firstKey, lastKey do
    if count > 0 then requested, callers = count, count end
    if action <= ADJUST or action <= RESTORE and callers > 0 and (isRefundable or units > 0 and action ~= RESTORE) then
      -- include bucket.lua
    elseif action == CHECK_CLOCK then
      -- The periods in the rules cover five minutes around the time in units. This step is the
      -- first, so nothing has been written.
      if math.abs(now - units) > 5 * MINUTE then return {err = string.format('CLOCK %d', now)} end
    elseif action > CHECK_CLOCK then
      -- include reservation.lua
    end
  end
end
return replyCount == 1 and reply[1] or reply
