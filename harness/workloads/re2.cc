// Parses and compiles patterns, and searches standard input with each of the matching engines.
#include <cstdio>
#include <iostream>
#include <iterator>
#include <re2/re2.h>
#include <re2/set.h>

int main() {
  const std::string text(std::istreambuf_iterator<char>(std::cin), {});
  for (const char *pattern : {R"((\w+)\(\))", R"((?i)\b(regexp|prog)\w*)", R"((0x[0-9A-F]+), )", R"(// (\pL+) \pL+)"}) {
    RE2 compiled(pattern);
    re2::StringPiece rest(text);
    std::string word;
    size_t letters = 0;
    while (RE2::FindAndConsume(&rest, compiled, &word))
      letters += word.size();
    std::printf("%zu\n", letters);
  }

  std::string spaced = text;
  std::printf("%d\n", RE2::GlobalReplace(&spaced, R"((if|for) \((.*)\))", R"(\2 \1)"));
  RE2::Set set(RE2::DefaultOptions, RE2::UNANCHORED);
  int matched = 0;
  for (int number = 0; number < 300; number++) {
    std::string pattern = "(?:ab|a[c-f]+|case )" + std::to_string(number) + R"([^\s\d]{1,4})";
    matched += RE2::PartialMatch(text.substr(number * 900, 900), pattern + R"(|\p{Greek}|static)");
    set.Add(pattern, nullptr);
  }
  std::vector<int> found;
  if (!set.Compile())
    return 1;
  set.Match(text, &found);
  std::printf("%d %zu\n", matched, found.size());
}
