-- Executes a step on one bucket.
--
-- Stored values (numbers are doubles that hold integers under 2^53; times are
-- microseconds):
--
--   token bucket  'T', used, last
--   window        'W', used, the newest slot (time, count), the length slot
--                 (-window, 0), then the other slots, oldest first. The length slot
--                 is optional: without it, a window of any length owns the state.
--   quota         'Q', used, the end of the period, debt. Its key has no other state.
--   composite     'C', then for each state: expiry time, size (uint16), the state
--
-- A key is composite while rules of different algorithms or window lengths use it, as
-- in a rolling deployment. Each rule updates only its own state.

-- Decode the bucket. oldest is the offset of the oldest slot of a window.
local name, stored = keys[key], values[key]
local size, readable = stored and #stored or 0, false
local tag, used, last, newest, oldest, debt = 0, 0, 0, 0, WINDOW_SIZE + 1, 0
if not stored then
  if areMissesAbsent == nil then
    -- One call tests every miss. Each is tested separately only if some key has another type.
    local misses, missCount = {}, 0
    for i = 1, #keys do
      if not values[i] then
        missCount = missCount + 1
        misses[missCount] = keys[i]
      end
    end
    areMissesAbsent = call('EXISTS', unpack(misses)) == 0
  end
  readable = areMissesAbsent or call('EXISTS', name) == 0
elseif window == 0 and size == TOKEN_SIZE then
  tag, used, last = read('<Bdd', stored)
  readable = tag == TOKEN_TAG
elseif kind == QUOTA then
  if size == QUOTA_SIZE then tag, used, last, debt = read('<Bddd', stored) end
  readable = tag == QUOTA_TAG and debt >= 0
elseif window > 0 and size % SLOT_SIZE == WINDOW_SIZE % SLOT_SIZE and size >= WINDOW_SIZE then
  tag, used, last, newest = read('<Bddd', stored)
  local time = size > WINDOW_SIZE and read('<d', stored, oldest) or 0
  readable = tag == WINDOW_TAG and (time == -window or time >= 0)
  if time < 0 then oldest = oldest + SLOT_SIZE end
end

-- If the value has the states of other rules, separate them from this rule's state.
local otherEntries, otherExpiry, ownExpiry, inherited
if not readable and size >= TOKEN_SIZE and kind ~= QUOTA then
  -- Returns the window length of a state (0 for a token bucket, -1 if it has no length
  -- slot) and the time of its last charge, or nil if the state is malformed.
  local function parseState(state)
    if #state < TOKEN_SIZE then return nil end
    local stateTag, stateUsed, stateLast = read('<Bdd', state)
    if not (stateUsed >= 0 and stateUsed < 2^53 and stateLast >= 0 and stateLast < 2^53) then return nil end
    if stateTag == TOKEN_TAG and #state == TOKEN_SIZE then return 0, stateLast end
    if stateTag ~= WINDOW_TAG or #state % SLOT_SIZE ~= WINDOW_SIZE % SLOT_SIZE or #state > 1024 then return nil end
    local time = #state > WINDOW_SIZE and read('<d', state, WINDOW_SIZE + 1) or 0
    if time >= 0 then return -1, stateLast end
    if time <= -1 and time > -2^53 then return -time, stateLast end
  end

  local entries = {}
  if stored:byte() == COMPOSITE_TAG then
    local position = 2
    while position + ENTRY_HEADER_SIZE <= size do
      local expires, stateSize, start = read('<dH', stored, position)
      position = start + stateSize
      entries[#entries + 1] = {expires, stored:sub(start, position - 1)}
    end
    readable = position == size + 1
  else
    local length, stateLast = parseState(stored)
    if length then
      local ttl = length > 0 and 0 or call('PTTL', name)
      local expires = length > 0 and stateLast + length or ttl < 0 and FOREVER or now + ttl * 1000
      entries[1], readable = {math.min(expires, FOREVER), stored}, true
    end
  end

  local ownState, longestWindow, longestEntry = false, 0, nil
  otherEntries, otherExpiry, ownExpiry = '', 0, 0
  for _, entry in ipairs(entries) do
    local expires, state = entry[1], entry[2]
    local length = parseState(state)
    if not (length and expires >= 0 and expires <= FOREVER) then
      readable = false
    elseif length == window or length < 0 and window > 0 then
      ownState, ownExpiry = state, window > 0 and expires or 0
      oldest = WINDOW_SIZE + 1 + (length > 0 and SLOT_SIZE or 0)
    elseif expires > now then
      otherEntries, otherExpiry = otherEntries .. pack('<dH', expires, #state) .. state, math.max(otherExpiry, expires)
      if length > longestWindow then longestWindow, longestEntry = length, entry end
    end
  end
  -- A new window length starts from a copy of the longest window, so that usage is
  -- kept. The copy is stored even on a denial, and lives as long as its source, so
  -- that later traffic of the other rule is not copied too.
  if window > 0 and not ownState and longestEntry then
    local state = longestEntry[2]
    oldest = WINDOW_SIZE + SLOT_SIZE + 1
    ownState = state:sub(1, WINDOW_SIZE) .. pack('<dd', -window, 0) .. state:sub(oldest)
    ownExpiry, inherited = longestEntry[1], requested > 0
  end

  stored, size, used, last, newest = ownState, ownState and #ownState or 0, 0, 0, 0
  if stored then
    tag, used, last, newest = read(window > 0 and '<Bddd' or '<Bdd', stored)
  end
end

-- admitted stays nil if the reply is only the units used.
local admitted, replyUsed, replyLast, wait
if not (readable and used >= 0 and used < 2^53 and last >= 0 and last < 2^53) then
  if action <= COMMIT then callers = 0 end
  if action >= COMMIT then
    local ttl = call('PTTL', name)
    if ttl < 0 then
      ttl = math.ceil((expiry > 0 and expiry or DAY) / 1000)
      call('PEXPIRE', name, string.format('%d', ttl))
    end
    admitted, replyUsed, replyLast, wait = 0, UNREADABLE, 0, math.min((ttl + 2) * 1000, 2^52)
  end
elseif kind == QUOTA then
  -- include quota.lua
else
  -- Advance the state to now. If the clock has stepped back, use the time of the last charge.
  local at, refilled = last > now and last or now, 0
  if window == 0 then
    -- A product too large to be exact also exceeds any value of used.
    local remainder = (at - last) % seconds
    local part = remainder * tokens
    refilled = (at - last - remainder) / seconds * tokens + (part - part % seconds) / seconds
    if refilled > used or expiry > 0 and at - last >= expiry then refilled = used end
    used = used - refilled
  elseif last + window <= at then
    used, newest = 0, 0
  else
    while oldest < size do
      local time, count = read('<dd', stored, oldest)
      if time + window > now then break end
      used, oldest = used - count, oldest + SLOT_SIZE
    end
  end

  if used + callers * units > capacity and action <= COMMIT then
    callers = used < capacity and math.floor((capacity - used) / units) or 0
  end

  if action >= COMMIT then
    local value, isChanged = stored, callers > 0 and (stored or units > 0)
    if isChanged and action > COMMIT then
      -- include adjust.lua
      refilled, oldest = 0, WINDOW_SIZE + SLOT_SIZE + 1
    elseif isChanged then
      local spent = callers * units
      used, refilled = used + spent, 0
      if window == 0 then
        value = pack('<Bdd', TOKEN_TAG, used, at)
      elseif newest == 0 then
        value = pack('<Bddddd', WINDOW_TAG, used, at, spent, -window, 0)
      else
        local older, cell = stored:sub(oldest), (window + -window % EXACT_LIMIT) / EXACT_LIMIT
        if #older == EXACT_LIMIT * SLOT_SIZE or last == at or capacity > EXACT_LIMIT and last >= at - at % cell then
          value = pack('<Bdddddc0', WINDOW_TAG, used, at, newest + spent, -window, 0, older)
        else
          value = pack('<Bdddddc0dd', WINDOW_TAG, used, at, spent, -window, 0, older, last, newest)
        end
      end
      oldest = WINDOW_SIZE + SLOT_SIZE + 1
    end

    if isChanged or inherited then
      local encoded = value
      if otherExpiry and otherExpiry > 0 then
        ownExpiry = math.min(math.max(ownExpiry, expiry > 0 and at + expiry or FOREVER), FOREVER)
        encoded = pack('<Bc0dHc0', COMPOSITE_TAG, otherEntries, ownExpiry, #value, value)
        local keyExpiry = math.max(ownExpiry, otherExpiry)
        if keyExpiry == FOREVER then
          call('SET', name, encoded)
        else
          call('SET', name, encoded, 'PXAT', string.format('%d', keyExpiry / 1000 + 1))
        end
      elseif expiry == 0 then
        call('SET', name, value)
      elseif #value == size and last >= at - at % lease and not otherEntries and action ~= ADJUST then
        -- Setting a TTL is much of the cost of a write. So time is divided into leases,
        -- and the first charge in a lease sets a TTL that covers the others.
        call('SETRANGE', name, '0', value)
      else
        if not deadline or at ~= now then
          deadline = string.format('%d', (at - at % lease + lease + expiry) / 1000 + 1)
        end
        call('SET', name, value, 'PXAT', deadline)
        if at ~= now then deadline = nil end
      end
      values[key] = encoded
    elseif window == 0 and used > 0 and expiry > 0 and not otherEntries then
      -- The TTL may date from a rule that refilled sooner. An ACL error must not turn
      -- the denial into a failure, which fail_open would allow.
      local ttl, recovery = redis.pcall('PTTL', name), math.ceil((last + expiry - now) / 1000)
      if type(ttl) == 'number' and ttl >= 0 and ttl + 1 < recovery then
        redis.pcall('PEXPIRE', name, string.format('%d', recovery))
      end
    end
    if isChanged then last, stamp = at, at end

    replyUsed = used + refilled
    if callers ~= requested or last ~= now then
      -- A window has capacity again when enough of its oldest slots have expired.
      local excess = used + units - capacity
      admitted, replyLast, wait = callers, last - now, last + window - now
      for slot = oldest, window > 0 and used > 0 and #value or 0, SLOT_SIZE do
        local time, count = read('<dd', value, slot)
        excess = excess - count
        if excess <= 0 then
          wait = time + window - now
          break
        end
      end
    end
  end
end

if action == COMMIT or action == ADJUST then
  replyCount = replyCount + 1
  if admitted then
    -- A denial must not be cached while the bucket has a generation key, because a settlement may
    -- refund it. The key is in the bucket's slot. If it cannot be read, it is assumed to exist.
    local isReserved = admitted ~= requested and redis.pcall('EXISTS', name .. ':r') ~= 0
    reply[replyCount] = pack('<dddddd', admitted, replyUsed, replyLast, wait, debt, isReserved and 1 or 0)
  else
    reply[replyCount] = replyUsed
  end
end
