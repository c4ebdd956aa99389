-- KEYS: the roster, and the reports if they are wanted. Returns the time in
-- microseconds, the roster's birth or 0, and for each node its name and then its
-- report or else the end of its registration.
local answer = {time[1] * 1000000 + time[2], -(redis.call('ZSCORE', KEYS[1], '') or 0)}
local nodes = redis.call('ZRANGE', KEYS[1], now + 1, '+inf', 'BYSCORE', 'WITHSCORES')
for i = 1, #nodes, 2 do
  answer[i + 2] = nodes[i]
  answer[i + 3] = KEYS[2] and (redis.call('HGET', KEYS[2], nodes[i]) or '') or tonumber(nodes[i + 1])
end
return answer
