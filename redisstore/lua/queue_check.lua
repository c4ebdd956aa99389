-- Checks the rights that a write queue adds. Returns the eviction policy.
-- A script that met a missing right halfway would leave half of its work done.
local key = KEYS[1]
for _, command in ipairs({
  {'XADD', key, '*', '', ''}, {'XRANGE', key, '-', '+'}, {'XDEL', key, '0'}, {'XLEN', key}, {'HMGET', key, ''}, {'INFO', 'memory'},
}) do
  if not redis.acl_check_cmd(unpack(command)) then
    return redis.error_reply('NOPERM ' .. command[1] .. ' is not allowed')
  end
end
return string.match(redis.call('INFO', 'memory'), 'maxmemory_policy:(%S+)') or ''
