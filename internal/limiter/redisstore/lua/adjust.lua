-- Adds the signed units to a token bucket or window that has been advanced to now, as
-- bucket.Rule.Adjust does. It sets value, used, and at, the time of the last charge.
local ceiling = math.max(capacity, used)
if window == 0 then
  if tokens == 0 then
    ceiling = MAX_USED
  elseif used >= capacity and at > now then
    local remainder = (at - now) % seconds
    local part = remainder * tokens
    used = used + math.min((at - now - remainder) / seconds * tokens + (part - part % seconds) / seconds, MAX_USED)
    at = now
  end
  used = math.max(0, used + units)
  if used > ceiling and tokens > 0 then
    local excess = math.min(used - ceiling, MAX_USED)
    local remainder = excess % tokens
    local part = remainder * seconds
    local partTime = (part - part % tokens) / tokens + (part % tokens > 0 and 1 or 0)
    at = at + math.min((excess - remainder) / tokens * seconds + partTime, MAX_DEBT_TIME)
  end
  used = math.min(used, ceiling)
  value = pack('<Bdd', TOKEN_TAG, used, at)
else
  -- Each slot is {time, count}, oldest first.
  local slots, change = {}, units
  if newest > 0 then
    for position = oldest, size, SLOT_SIZE do
      local time, slotCount = read('<dd', stored, position)
      slots[#slots + 1] = {time, slotCount}
    end
    slots[#slots + 1] = {last, newest}
  end

  if kind == CONCURRENCY then
    ceiling = MAX_USED
  elseif used >= capacity and last > now then
    -- Extract the outstanding debt from the slots that are dated in the future.
    local outstanding, restored = 0, {}
    for _, slot in ipairs(slots) do
      if slot[1] > now then
        local windows = math.ceil((slot[1] - now) / window)
        outstanding, slot[1] = math.min(outstanding + windows * slot[2], MAX_USED), slot[1] - windows * window
      end
    end
    table.sort(slots, function(a, b) return a[1] < b[1] end)
    for _, slot in ipairs(slots) do
      local previous = restored[#restored]
      if previous and previous[1] == slot[1] then previous[2] = previous[2] + slot[2] else restored[#restored + 1] = slot end
    end
    slots, change = restored, math.min(change + outstanding, MAX_USED)
  end

  local fitting, newestSlot = math.min(change, ceiling - used), slots[#slots]
  if change < 0 then
    for i = action == ADJUST and math.max(#slots, 1) or 1, #slots do
      if action == ADJUST or slots[i][1] >= stamp then
        slots[i][2] = slots[i][2] + change
        if slots[i][2] <= 0 then table.remove(slots, i) end
        break
      end
    end
  elseif fitting > 0 then
    local cell = (window + -window % EXACT_LIMIT) / EXACT_LIMIT
    if newestSlot and (#slots > EXACT_LIMIT or newestSlot[1] >= (capacity > EXACT_LIMIT and now - now % cell or now)) then
      newestSlot[1], newestSlot[2] = math.max(now, newestSlot[1]), newestSlot[2] + fitting
    else
      slots[#slots + 1] = {now, fitting}
    end
  end

  local excess = change - (ceiling - used)
  if excess > 0 then
    local remainder = excess % ceiling
    local shift = math.min((excess - remainder) / ceiling, math.floor(MAX_DEBT_TIME / window)) * window
    for _, slot in ipairs(slots) do slot[1] = slot[1] + shift end
    while remainder > 0 and slots[1] and slots[1][2] > 0 do
      local moved = math.min(remainder, slots[1][2])
      slots[#slots + 1] = {slots[1][1] + window, moved}
      slots[1][2], remainder = slots[1][2] - moved, remainder - moved
      if slots[1][2] == 0 then table.remove(slots, 1) end
    end
  end
  while #slots > EXACT_LIMIT + 1 do
    slots[2][2] = slots[2][2] + slots[1][2]
    table.remove(slots, 1)
  end

  newestSlot = table.remove(slots) or {now, 0}
  at, used = newestSlot[1], newestSlot[2]
  for i, slot in ipairs(slots) do
    used, slots[i] = used + slot[2], pack('<dd', slot[1], slot[2])
  end
  value = pack('<Bdddddc0', WINDOW_TAG, used, at, newestSlot[2], -window, 0, table.concat(slots))
end
