-- Renews or ends leases. ARGV: token, then key, fate and detail of each write. The
-- detail of a retry is its delay, failures and strikes; of a burial, the reason.
-- Returns how many the token still had.
local by_key = load(ARGV, 2, 3)
local states, due, leaving, struck, flushes_before = {}, {}, {}, {}, flushes
for i = 2, #ARGV, 3 do
  local s, fate, detail = by_key[ARGV[i]], ARGV[i + 1], ARGV[i + 2]
  if s.token == ARGV[1] then
    states[#states + 1] = s
    if fate == 'e' then
      push(due, text(micros + LEASE_MICROS), s.key)
    elseif fate == 'r' then
      local after, failures, strikes = string.match(detail, '(%d+) (%d+) (%d+)')
      push(due, after == '0' and '0' or text(micros + after), s.key)
      if tonumber(strikes) > s.strikes then
        struck[#struck + 1] = s
      end
      s.token, s.failures, s.strikes = NOBODY, tonumber(failures), tonumber(strikes)
      if s.failed == 0 then
        s.failed, s.flushes_then = micros, flushes_before
      end
    else
      if fate == 'b' then
        redis.call('XADD', DEAD, text(next_id()), 'v', '1', 'key', s.key, 'op', OPS[s.sealed_op],
          'value', value_of(s.sealed, s.sealed_op), 'delta', text(s.sealed_delta), 'id', text(s.sealed), 'reason', detail)
        s.dead = s.dead + 1
      else
        flushes = flushes_before + 1
      end
      dropped[#dropped + 1], leaving[#leaving + 1] = text(s.sealed), s.key
      s.sealed, s.sealed_op, s.sealed_delta, s.base = 0, 0, 0, ''
      s.token, s.takes, s.failures, s.strikes, s.failed, s.flushes_then = NOBODY, 0, 0, 0, 0, 0
    end
  end
end
-- Each strike needs a flush of its own, or an outage would add the rest.
for _, s in ipairs(struck) do
  s.flushes_then = flushes
end
bulk(due, 'ZADD', TAKEN)
bulk(leaving, 'ZREM', TAKEN)
save(states)
return #states
