-- Puts the token ARGV[1] in a line of loads, and returns how many are before it.
-- KEYS: the tokens by arrival, the tokens by deadline.
local line, deadlines, token = KEYS[1], KEYS[2], ARGV[1]
if redis.call('EXISTS', deadlines) == 0 then
  redis.call('UNLINK', line) -- without deadlines its places would never be freed
end
for _, lapsed in ipairs(redis.call('ZRANGE', deadlines, '0', now, 'BYSCORE')) do
  redis.call('ZREM', line, lapsed)
  redis.call('ZREM', deadlines, lapsed)
end
local last = redis.call('ZRANGE', line, '-1', '-1', 'WITHSCORES')[2] or 0
redis.call('ZADD', line, 'NX', last + 1, token)
redis.call('ZADD', deadlines, now + LEASE, token)
redis.call('PEXPIRE', line, LEASE)
redis.call('PEXPIRE', deadlines, LEASE)
return redis.call('ZRANK', line, token)
