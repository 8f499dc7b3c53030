# An ordinary LTO build of a library and a program. All that optd needs is `optd-cc` in front of the compiler.
CC = optd-cc clang-22
AR = llvm-ar-22
CFLAGS = -O2 -flto
LDFLAGS = -fuse-ld=lld

build/program: build/main.o build/libseries.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

build/libseries.a: build/series.o
	$(AR) rcs $@ $^

build/%.o: %.c
	@mkdir -p build
	$(CC) $(CFLAGS) -MMD -MP -c $< -o $@

clean:
	rm -rf build

.PHONY: clean
-include build/*.d
