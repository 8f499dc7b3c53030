// Destructors that alias each other stay whole while something else is edited.
// rebuilds: raise
// keeps: _ZN5ShapeD2Ev _ZN6SquareD0Ev
#include <stdio.h>
#define OPAQUE __attribute__((noinline))
struct Shape { virtual ~Shape(); };
struct Square : Shape { ~Square() override; };
Shape::~Shape() { puts("shape"); }
Square::~Square() = default;
extern "C" OPAQUE void raise(int n) { Square local; if (n) throw V ? 2 : 1; }
int main(int argc, char **) {
  try { delete static_cast<Shape *>(new Square); raise(argc); } catch (int n) { printf("%d\n", n); }
}
