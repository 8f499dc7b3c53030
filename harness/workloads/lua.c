// Calls, tables, strings, closures, coroutines, errors, the compiler and the collector.
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

static const char script[] =
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end\n"
    "print(fib(27))\n"
    "local values, seed = {}, 42\n"
    "for i = 1, 60000 do seed = (seed * 1103515245 + 12345) % 2147483648; values[i] = seed % 100000 end\n"
    "table.sort(values, function(a, b) return a > b end)\n"
    "print(values[1], values[30000], #values)\n"
    "local words, counts = {}, {}\n"
    "for i = 1, 30000 do words[i] = string.format('w%x', values[i] % 977) end\n"
    "local text = table.concat(words, ' ')\n"
    "for word in text:gmatch('%w+') do counts[word] = (counts[word] or 0) + 1 end\n"
    "print(counts.w1, select(2, text:gsub('a%d', string.upper)), text:reverse():find('ff', 1, true))\n"
    "local Vector = {}\n"
    "Vector.__index = Vector\n"
    "Vector.__add = function(a, b) return setmetatable({x = a.x + b.x, y = a.y + b.y}, Vector) end\n"
    "local total = setmetatable({x = 0, y = 0.5}, Vector)\n"
    "for i = 1, 100000 do total = total + {x = i // 3, y = math.sqrt(i)} end\n"
    "print(total.x, string.format('%.4f', total.y))\n"
    "local next_square = coroutine.wrap(function() for i = 1, math.huge do coroutine.yield(i * i) end end)\n"
    "local sum, caught = 0, 0\n"
    "for i = 1, 20000 do sum = sum ~ next_square(); if not pcall(error, {i}) then caught = caught + 1 end end\n"
    "for i = 1, 3000 do sum = sum + load('local a = ... if a > 7 then return a * ' .. i .. ' end return 0')(i) end\n"
    "print(sum, caught, string.unpack('<i4', string.pack('<i4', -7)), utf8.char(228, 8364))\n";

int main(void) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  int failed = luaL_dostring(lua, script);
  if (failed)
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
  lua_close(lua);
  return failed;
}
