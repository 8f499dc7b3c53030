// Compresses and expands text that repeats, at several levels and with each strategy.
#include <stdio.h>
#include <string.h>
#include <zlib.h>

static unsigned char text[200000], packed[300000], expanded[sizeof text];

int main(void) {
  unsigned seed = 42;
  for (unsigned i = 0; i < sizeof text; i++) {
    seed = seed * 1103515245 + 12345;
    text[i] = i > 5000 && seed >> 28 ? text[i - 1 - i / 64 * 977 % 5000] : 'a' + (seed >> 16) % 26;
  }
  for (int level = 0; level <= 9; level += 3) {
    for (int strategy = Z_DEFAULT_STRATEGY; strategy <= Z_FIXED; strategy++) {
      z_stream stream = {.next_in = text, .avail_in = sizeof text, .next_out = packed, .avail_out = sizeof packed};
      if (deflateInit2(&stream, level, Z_DEFLATED, 15, 8, strategy) != Z_OK ||
          deflate(&stream, Z_FINISH) != Z_STREAM_END || deflateEnd(&stream) != Z_OK)
        return 1;
      uLongf length = sizeof expanded;
      if (uncompress(expanded, &length, packed, stream.total_out) != Z_OK || memcmp(text, expanded, sizeof text))
        return 2;
      printf("%d %d %lu %08lx\n", level, strategy, stream.total_out, crc32(0, packed, stream.total_out));
    }
  }
}
