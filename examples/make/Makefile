# make runs the front end, and the daemon turns each .bc file into an object as soon as it is written.
CC = clang-22
CFLAGS = -O2

SOURCES = main.c series.c
BITCODE = $(SOURCES:%.c=build/ir/%.bc)
OBJECTS = $(SOURCES:%.c=build/obj/%.o)

# The program depends on the bitcode. make never sees the objects change, so with an order-only barrier or a stamp
# file it would decide about linking before they are new.
build/program: $(BITCODE)
	optd wait build/ir
	$(CC) $(OBJECTS) -o $@

build/ir/%.bc: %.c | watch
	$(CC) $(CFLAGS) -MMD -MP -Xclang -disable-llvm-passes -emit-llvm -c $< -o $@

# Repeating a watch changes nothing.
watch:
	@mkdir -p build/ir
	@optd watch build/ir --out build/obj -O2

clean:
	-optd unwatch build/ir
	rm -rf build

.PHONY: watch clean
-include $(BITCODE:.bc=.d)
