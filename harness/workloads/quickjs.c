// Calls, objects, arrays, strings, regular expressions, exceptions, JSON and the compiler. The script is ES5, so
// that MuJS can run it too.
#include <quickjs.h>
#include <stdio.h>

static const char script[] =
    "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n"
    "print(fib(24));\n"
    "var values = [], seed = 42, i;\n"
    "for (i = 0; i < 20000; i++) { seed = seed * 16807 % 2147483647; values.push(seed % 100000); }\n"
    "values.sort(function (a, b) { return b - a; });\n"
    "print(values[0] + ' ' + values[10000]);\n"
    "var words = values.slice(0, 4000).map(function (n) { return 'w' + (n % 977).toString(16); }), counts = {};\n"
    "words.forEach(function (word) { counts[word] = (counts[word] || 0) + 1; });\n"
    "print(Object.keys(counts).length + ' ' + words.slice(0, 900).join(' ').replace(/a[0-9]/g, '<$&>').length);\n"
    "function Vector(x, y) { this.x = x; this.y = y; }\n"
    "Vector.prototype.add = function (other) { return new Vector(this.x + other.x, this.y + other.y); };\n"
    "var total = new Vector(0, 0.5);\n"
    "for (i = 0; i < 40000; i++) total = total.add({x: i % 3, y: Math.sqrt(i)});\n"
    "print(total.x + ' ' + total.y.toFixed(3));\n"
    "function tree(n) { return n ? {left: tree(n - 1), right: tree(n - 1), name: 'n' + n} : [1, 'two', null]; }\n"
    "print(JSON.stringify(JSON.parse(JSON.stringify(tree(11)))).length);\n"
    "var caught = 0, sum = 0;\n"
    "for (i = 0; i < 3000; i++) try { if (i % 3) throw new Error('e' + i); } catch (e) { caught++; }\n"
    "for (i = 0; i < 1000; i++) sum += new Function('a', 'return a > 7 ? a * ' + i + ' : 0;')(i);\n"
    "print(caught + ' ' + sum);\n";

static JSValue print(JSContext *context, JSValueConst self, int count, JSValueConst *arguments) {
  const char *text = JS_ToCString(context, arguments[0]);
  puts(text);
  JS_FreeCString(context, text);
  return JS_UNDEFINED;
}

int main(void) {
  JSContext *context = JS_NewContext(JS_NewRuntime());
  JS_SetPropertyStr(context, JS_GetGlobalObject(context), "print", JS_NewCFunction(context, print, "print", 1));
  return JS_IsException(JS_Eval(context, script, sizeof script - 1, "workload", JS_EVAL_TYPE_GLOBAL));
}
