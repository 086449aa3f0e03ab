"""The Lua that makes a read consistent and a write atomic. It knows none of the catalog's rules.

A head is "VERSION EPOCH FIRST LAST BOUNDS". The keys of a table all begin with KEYS[1].
"""

from ..model.store import FORMAT_VERSION
from .redis_server import NOT_DURABLE

_TABLE = f"""
local table_key, heads, times = KEYS[1], KEYS[1] .. ':heads', KEYS[1] .. ':times'
local header = redis.call('HMGET', table_key, 'format', 'state', 'widest')
if tonumber(header[1] or 0) > {FORMAT_VERSION} then
  return redis.error_reply('ERR the table has format ' .. header[1] .. '; upgrade binsearch')
end
local state, widest = header[2] or '', tonumber(header[3] or 0)
local function parts(head) return string.match(head or '   ', '^(%x*) (%x*) (%S*) (%S*)') end
"""

# KEYS[2] remembers this write's reply. ARGV[1] is whether it must be durable.
_ONCE = f"""
local function done(reply)
  redis.call('SET', KEYS[2], reply, 'EX', 3600)
  return tonumber(reply)
end
local earlier = redis.call('GET', KEYS[2])
if earlier then return done(earlier) end
if ARGV[1] == '1' then
  local function says(section, words)
    return string.find(redis.call('INFO', section), words, 1, true)
  end
  if not says('persistence', 'aof_enabled:1') then
    return redis.error_reply('ERR {NOT_DURABLE} it has no append-only file (appendonly no)')
  end
  if says('memory', 'maxmemory_policy:allkeys') then
    return redis.error_reply('ERR {NOT_DURABLE} its maxmemory-policy may evict any key')
  end
end
"""

# Gives the state, the catalog's settings from KEYS[2], and then a name, a head and perhaps a log
# for each partition.
READ = f"""{_TABLE}
local selection, names, reply = cjson.decode(ARGV[1]), {{}}, {{state, redis.call('GET', KEYS[2])}}
if selection.folders then
  for _, layer in ipairs(redis.call('SMEMBERS', table_key .. ':layers')) do
    for _, folder in ipairs(selection.folders) do names[#names + 1] = folder .. '/' .. layer end
  end
elseif selection.first then
  names = redis.call('ZRANGEBYSCORE', times, selection.first, selection.last + widest)
else
  names = redis.call('HKEYS', heads)
end
for _, name in ipairs(names) do
  local head = redis.call('HGET', heads, name)
  local version, _, first = parts(head)
  if head and not (selection.first and tonumber(first) > selection.last) then
    local log = ''
    if selection.known and selection.known[name] ~= version then
      log = redis.call('GET', table_key .. ':log:' .. name)
      if not log then return redis.error_reply('ERR the key of ' .. name .. ' was deleted') end
    end
    reply[#reply + 1], reply[#reply + 2], reply[#reply + 3] = name, head, log
  end
end
return reply
"""

# Gives 0 if what was read has changed, 1 if stored, and 2 if stored after others' additions.
WRITE = f"""{_TABLE}{_ONCE}
local change, reply = cjson.decode(ARGV[2]), 1
if change.state and change.old_state ~= (state == '' and '{{}}' or state) then return 0 end
for name, epoch in pairs(change.epochs) do
  if select(2, parts(redis.call('HGET', heads, name))) ~= epoch then return 0 end
end
redis.call('SADD', KEYS[3], change.table)
for at, new in ipairs(change.partitions) do
  local name, tail, whole = new.name, ARGV[2 * at + 1], ARGV[2 * at + 2]
  local log = table_key .. ':log:' .. name
  local version, _, first, last = parts(redis.call('HGET', heads, name))
  local is_alone = version == new.old_version
  first, last = tonumber(first), tonumber(last)
  if is_alone or not first then
    first, last = new.first, new.last
  elseif new.first then
    first, last = math.min(first, new.first), math.max(last, new.last)
  end
  if not is_alone then reply, new.bounds, new.version = 2, '', new.version .. '0' end
  if is_alone and new.is_rewritten then
    redis.call('SET', log, whole)
  else
    redis.call('APPEND', log, tail)
  end
  if first then
    redis.call('ZADD', times, last, name)
    widest = math.max(widest, last - first)
  else
    redis.call('ZREM', times, name)
  end
  if redis.call('STRLEN', log) == 0 then
    redis.call('DEL', log)
    redis.call('HDEL', heads, name)
  else
    local range = first and string.format('%.0f %.0f', first, last) or '- -'
    local head = table.concat({{new.version, new.epoch, range, new.bounds}}, ' ')
    redis.call('HSET', heads, name, head)
    redis.call('SADD', table_key .. ':layers', new.layer)
  end
end
redis.call('HSET', table_key, 'format', {FORMAT_VERSION}, 'widest', widest)
if change.state then redis.call('HSET', table_key, 'state', change.state) end
return done(reply)
"""

# Replaces the settings ARGV[2], or none if that is empty, by ARGV[3]. Gives 0 if they have changed.
SWAP_SETTINGS = f"""{_ONCE}
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[2] then return 0 end
redis.call('SET', KEYS[1], ARGV[3])
return done(1)
"""

# Sets a key of the kv, or with no value deletes it. Gives 2 if the key was there, or else 1.
SET_PAIR = f"""{_ONCE}
local was_there = redis.call('HEXISTS', KEYS[1], ARGV[2])
if ARGV[3] then
  redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
else
  redis.call('HDEL', KEYS[1], ARGV[2])
end
return done(1 + was_there)
"""
