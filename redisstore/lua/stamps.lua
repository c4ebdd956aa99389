-- KEYS: the counter, then a record for each tag. ARGV: milliseconds to keep, then
-- the tags. Returns the counter, then the stamps.
local answer = {touch_counter()}
for i = 2, #KEYS do
  local stamp = redis.pcall('GET', KEYS[i])
  stamp = type(stamp) == 'string' and stamp:match('^%d+$')
  if stamp then
    redis.call('PEXPIRE', KEYS[i], ARGV[1], 'GT')
  else
    stamp = redis.call('ZSCORE', KEYS[1], '=' .. ARGV[i]) or redis.call('ZSCORE', KEYS[1], '!floor')
    redis.call('SET', KEYS[i], string.format('%.0f', stamp), 'PX', ARGV[1])
  end
  answer[i] = tonumber(stamp)
end
return answer
