-- Executes a step on the keys of a reservation; steps.go describes each action.
--
--   record      for each hold: the stamp of its charge, and its bucket's generation
--   generation  the time of the bucket's first reservation since it was reset, and the time
--               at which this key expires. It outlives each record that refers to it.
local HOLD, SAVE, SETTLE, START_RENEWAL, LOAD, RENEW_HOLD, FINISH_RENEWAL = 6, 7, 8, 9, 10, 11, 12
local HOLD_SIZE = 16
local name, stored = keys[key], values[key]

if action == SETTLE or action == START_RENEWAL then
  record, isLeaseLost, isRefundable = stored, false, false
  callers = record and #record == units * HOLD_SIZE and 1 or 0
  if action == SETTLE then
    if callers > 0 then
      call('PEXPIRE', name, '-1') -- deletes the key with a command that every decision may use
      values[key] = false
    end
    replyCount = replyCount + 1
    reply[replyCount] = callers
  end
elseif action == SAVE or action == FINISH_RENEWAL then
  if callers > 0 then
    if units ~= recordLifetime then recordLifetime, recordDeadline = units, string.format('%d', (now + units) / 1000) end
    call('SET', name, newRecord, 'PXAT', recordDeadline)
    values[key], newRecord = newRecord, nil
  end
  if action == FINISH_RENEWAL then
    replyCount = replyCount + 1
    reply[replyCount] = isLeaseLost and 0 or callers
  end
elseif callers > 0 then
  local generation, expires = now, 0
  if stored and #stored == HOLD_SIZE then generation, expires = read('<dd', stored) end

  if action == LOAD then
    stamp, heldGeneration = read('<dd', record, units * HOLD_SIZE + 1)
    isRefundable = expires > 0 and generation == heldGeneration and (window == 0 or kind == QUOTA or stamp + window > now)
  else
    if action == HOLD then heldGeneration = generation end
    if action == RENEW_HOLD and kind == CONCURRENCY and not isRefundable then isLeaseLost = true end
    if expires < now + units and (action == HOLD or isRefundable) then
      -- Twice the lifetime covers the reservations that follow, without a write for each.
      values[key] = pack('<dd', generation, now + 2 * units)
      call('SET', name, values[key], 'PXAT', string.format('%d', (now + 2 * units) / 1000 + 1))
    end
    newRecord = pack('<c0dd', newRecord or '', stamp, heldGeneration)
  end
end
