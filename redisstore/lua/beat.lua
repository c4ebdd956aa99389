-- Registers a node and sends its echo.
-- KEYS: the tag counter, the roster, the reports, then the groups.
-- ARGV: node, milliseconds to hold, report, inbox, echo, bus, a value's key.
-- Returns the time in microseconds, the roster's birth, the counter, the groups' sizes.
local roster, reports = KEYS[2], KEYS[3]
local node, holds, value = ARGV[1], tonumber(ARGV[2]), ARGV[7]

-- A right that only a rare step needs would otherwise be missed when it matters.
for _, command in ipairs({
  {'GET', value}, {'MGET', value}, {'SET', value, ''}, {'UNLINK', value}, {'PTTL', value},
  {'GETRANGE', value, '0', '0'}, {'SETRANGE', value, '0', ''}, {'PEXPIRE', value, '1'}, {'SCAN', '0'},
  {'EVAL', '', '0'}, {'EVALSHA', '', '0'}, {'EXISTS', roster}, {'ZINCRBY', roster, '1', ''},
  {'ZCARD', roster}, {'ZRANK', roster, ''}, {'ZREM', roster, ''}, {'ZREMRANGEBYRANK', roster, '0', '0'},
  {'ZREMRANGEBYSCORE', roster, '0', '0'},
  {'HDEL', reports, ''}, {'HGET', reports, ''}, {'SPUBLISH', ARGV[6], ''}, {'SSUBSCRIBE', ARGV[6]},
}) do
  if not redis.acl_check_cmd(unpack(command)) then
    return redis.error_reply('NOPERM ' .. command[1] .. ' ' .. (command[2] or '') .. ' is not allowed')
  end
end

local function keep(key, ttl)
  if redis.call('PTTL', key) < ttl then
    redis.call('PEXPIRE', key, ttl)
  end
end

-- The roster's birth is the member '', negated so that it never lapses.
redis.call('ZADD', roster, 'NX', -now, '')
redis.call('ZADD', roster, now + holds, node)
redis.call('HSET', reports, node, ARGV[3])
local lapsed = redis.call('ZRANGE', roster, '0', now, 'BYSCORE', 'LIMIT', '0', '100')
if #lapsed > 0 then
  redis.call('ZREM', roster, unpack(lapsed))
  redis.call('HDEL', reports, unpack(lapsed))
end
keep(roster, holds + IDLE)
keep(reports, holds)

local answer = {time[1] * 1000000 + time[2], -redis.call('ZSCORE', roster, ''), touch_counter()}
for i = 4, #KEYS do
  redis.call('ZREMRANGEBYSCORE', KEYS[i], '0', now)
  redis.call('ZADD', KEYS[i], now + LEASE, node)
  redis.call('PEXPIRE', KEYS[i], LEASE)
  answer[i] = redis.call('ZCARD', KEYS[i])
end
if ARGV[5] ~= '' then
  redis.call('SPUBLISH', ARGV[4], ARGV[5])
end
return answer
