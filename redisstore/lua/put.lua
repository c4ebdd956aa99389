-- Replaces KEYS[1], or deletes it if the write is late or cannot be kept.
-- ARGV: ID, body, milliseconds to keep, latest time. Returns 'OK' or why not.
local refusal = 'it arrived after the timeout'
if now <= tonumber(ARGV[4]) then
  local header = struct.pack('>c2BBc8I6c8I6', MAGIC, 0, 0, NONE, 0, ARGV[1], now)
  refusal = redis.pcall('SET', KEYS[1], header .. ARGV[2], 'PX', ARGV[3]).err
  if not refusal then
    return 'OK'
  end
end
redis.call('UNLINK', KEYS[1])
return refusal
