-- Executes a step on a quota whose state is used, debt and last, the end of the period.
-- The rule is followed by the ends of three consecutive periods, or by zeros if periods are
-- multiples of window.
local isTTLCurrent = now < last and debt == 0
if debt > 0 then debt = math.max(0, math.min(debt, used - capacity)) end
if now >= last then
  local firstEnd, secondEnd, thirdEnd = read('<ddd', rules, rule + RULE_SIZE)
  local periodEnd = firstEnd == 0 and now - now % window + window or now < firstEnd and firstEnd or now < secondEnd and secondEnd or thirdEnd
  used = 0
  if debt > 0 then
    local idlePeriods = math.max(0, math.floor((periodEnd - last + math.floor(window / 2)) / window) - 1)
    used = math.max(0, debt - idlePeriods * capacity)
    debt = math.max(0, used - capacity)
  end
  last = periodEnd
end

local isChanged
if action <= COMMIT then
  if used + callers * units > capacity then
    callers = used < capacity and math.floor((capacity - used) / units) or 0
  end
  isChanged = action == COMMIT and callers > 0
  if isChanged then used = used + callers * units end
else
  isChanged = units > 0 or stored and (action == ADJUST or stamp == last)
  if isChanged then
    used = used + units
    if used < 0 then used = 0 elseif used > MAX_USED then used = MAX_USED end
    debt = used > capacity and math.max(0, math.min(debt + units, used - capacity)) or 0
  end
end

if isChanged then
  local value = pack('<Bddd', QUOTA_TAG, used, last, debt)
  if isTTLCurrent and debt == 0 then
    call('SETRANGE', name, '0', value)
  else
    local debtTime = debt > 0 and math.min((math.floor(debt / capacity) + 2) * window, MAX_DEBT_TIME) or 0
    call('SET', name, value, 'PXAT', string.format('%d', (last + debtTime) / 1000 + 1))
  end
  values[key], stamp = value, last
end
admitted, replyUsed, replyLast, wait = callers, used, last, last - now
