//! The parts of a program, in the notation of [`super::grammar`]. Each defines what it needs and then, after `---`,
//! has statements that fold what they observe into `h` with `SEE`. `x` is the argument that they were given.
//!
//! A function has `taken` in its name if its address is taken, or that of one of its labels.

pub const PRELUDE: &str = r#"
#define A(...) __attribute__((__VA_ARGS__))
#define SEE(value) (h = h * 31 + (unsigned)(value))
#define LANDS(function) (__builtin_memcmp((const void *)(function), "\xf3\x0f\x1e\xfa", 4) == 0)
typedef unsigned long size;
int printf(const char *, ...), sprintf(char *, const char *, ...), memcmp(const void *, const void *, size);
void *memset(void *, int, size), *malloc(size), free(void *);
int _setjmp(long *);
void longjmp(long *, int);
extern volatile unsigned seed, overflows;
static inline A(always_inline) size room(const void *p) { return __builtin_object_size(p, 0); }
static inline A(always_inline) void *fill(void *p, int c, size n) { return __builtin___memset_chk(p, c, n, room(p)); }
"#;

/// It takes the place of the C library's check, so that a program lives to tell of an overflow.
pub const COMPANION: &str = "volatile unsigned seed = 50, overflows;
void *__memset_chk(char *p, int c, unsigned long n, unsigned long room) {
  if (n > room) overflows++; else while (n--) p[n] = c;
  return p;
}";

pub struct Feature {
    pub name: &'static str,
    /// How often it is drawn, beside the others.
    pub weight: u32,
    pub needs_cxx: bool,
    /// The one reason for which it is in an unsplit group.
    pub unsplit: Option<&'static str>,
    pub template: &'static str,
}

const fn feature(name: &'static str, weight: u32, template: &'static str) -> Feature {
    Feature { name, weight, needs_cxx: false, unsplit: None, template }
}

const fn cxx(name: &'static str, weight: u32, template: &'static str) -> Feature {
    Feature { needs_cxx: true, ..feature(name, weight, template) }
}

const fn entangled(name: &'static str, template: &'static str) -> Feature {
    Feature { unsplit: Some("inline-asm"), ..feature(name, 1, template) }
}

#[rustfmt::skip]
pub const FEATURES: [Feature; 25] = [
    cxx("a struct returned into a global", 80, r#"
        struct S№ { «long¦unsigned long» a, b, c; unsigned d[«1¦5»]; };
        «A(pure)¦A(const)¦A(pure)¦» ‹function› S№ make№(unsigned x) { return {‹value›, ‹value›, ‹value›, {‹value›}}; }
        ‹definite› S№ made№ = make№(«seed¦seed¦‹k›»);
        ---
        «¦¦static S№ once = make№(x); SEE(once.b);» SEE(made№.a); SEE(made№.c); SEE(made№.d[0]);"#),
    feature("structs by value", 40, r#"
        typedef struct «¦A(packed)¦A(aligned(32))» { unsigned a; «char¦double¦long» b; unsigned c[«1¦2¦9»]; } S№;
        ‹variable› S№ kept№ = {‹k›, «0¦7», {‹k›}};
        «A(pure)¦A(const)¦» ‹function› S№ turn№(S№ s, unsigned x) { s.a += ‹value›; s.c[0] ^= s.a; return s; }
        ---
        S№ s = turn№(kept№, ‹argument›); SEE(kept№.a);
        «kept№ = turn№(«s¦kept№», ‹argument›);¦» SEE(s.c[0] + kept№.a);"#),
    feature("attributed pointer parameters", 60, r#"
        ‹variable› unsigned to№[4] = {‹k›}; ‹variable› unsigned from№[4] = {‹k›, ‹k›, ‹k›};
        «¦A(nonnull)¦A(returns_nonnull)» ‹convention› ‹function›
        unsigned *move№(unsigned *«__restrict¦» to, const unsigned *«__restrict¦» from «¦A(noescape)», unsigned x) {
          for (unsigned i = 0; i < «4¦(x & 3)»; i++) to[i] += from[i] ‹operator› ‹value›;
          return to «¦+ 1»;
        }
        «A(pure)¦» ‹function› unsigned peek№(const unsigned *«__restrict¦» p) { return p[0] + p[1]; }
        ---
        SEE(peek№(to№)); from№[1] += x; SEE(*move№(to№, from№, ‹argument›)); to№[0]++; SEE(peek№(to№));
        «¦¦SEE(*move№(from№, to№, ‹argument›));»"#),
    feature("attributed scalar functions", 40, r#"
        ‹type=«unsigned¦unsigned char¦short¦unsigned long¦unsigned __int128¦unsigned _BitInt(13)»›
        «A(const)¦A(pure)¦» ‹convention› ‹function›
        ‹type› step№(‹type› n, unsigned x) { return n ‹relation› ‹k› ? n : ‹value›; }
        ---
        SEE(step№(‹argument›, ‹argument›)); «¦SEE(step№(‹argument›, ‹k›));»"#),
    feature("an allocator", 25, r#"
        A(malloc) «¦A(alloc_size(1))¦A(assume_aligned(16))» ‹function›
        void *get№(size n) { void *p = malloc(n); return «p¦memset(p, 0, n)»; }
        ---
        unsigned *p = (unsigned *)get№(«8¦32¦8 + x % 8»); p[1] = ‹value›; SEE(p[1]); free(p);"#),
    feature("a loop that is entered twice", 80, r#"
        ‹limit=«3¦10¦50»› ‹up=«0¦1»›
        static volatile int laps№, tries№;
        A(noinline) static unsigned show№(int n) { return n + seed; }
        ‹function› unsigned enter№(int x) {
          unsigned h = 0; int i;
          laps№ = «0¦2»; tries№ = «0¦0¦1»;
          «if (‹up› ? x <= ‹limit› : x >= ‹limit›) goto side;¦
           if (‹up› ? x > ‹limit› : x < ‹limit›) goto front; goto side; front:¦
           switch (x) { case ‹limit›: break; default: goto side; }»
          i = x;
        top:
          SEE(«i ‹relation› ‹limit›¦(‹up› ? i > ‹limit› : i < ‹limit›)¦show№(i)¦i / 64»);
          if (laps№ > 0) { laps№ = laps№ - 1; i += ‹up› ? 1 : -1; goto top; }
          if (tries№ <= 0) return h;
        side:
          tries№ = tries№ - 1; i = «x¦x¦x¦‹k›»;
          goto top;
        }
        ---
        SEE(enter№(«x % 200¦seed¦‹k›»)); «¦SEE(enter№(‹k›));¦SEE(show№(1));»"#),
    feature("jumps at random", 40, r#"
        ‹function› unsigned roam№(int x) {
          unsigned h = 0; int i = «0¦x», fuel = 12;
          if (x ‹relation› ‹k›) goto «a¦b¦c¦d»;
        a: «i++¦i = x¦i -= 2»; SEE(i ‹relation› ‹k›); if (--fuel > 0 && «i¦x» ‹relation› ‹k›) goto «a¦c¦d»;
        b: «i++¦i = x¦i = ‹k›»; SEE(i ‹relation› ‹k›); if (--fuel > 0 && «i¦x» ‹relation› ‹k›) goto «a¦b¦d»;
        c: switch (i & 3) { case 0: while (i < «3¦9») { SEE(i); case 1: i++; case «2¦3»: i++; } }
        d: «i--¦i = x¦i += 3»; SEE(i ‹relation› x); if (--fuel > 0 && «i¦x» ‹relation› ‹k›) goto «a¦b¦c¦d»;
          return h + i;
        }
        ---
        SEE(roam№(«x % 200¦seed¦‹k›»)); «¦SEE(roam№(‹k›));»"#),
    feature("a function named bcmp", 50, r#"
        #ifndef HAS_BCMP
        #define HAS_BCMP
        A(noinline) «static¦¦¦A(weak)» long bcmp(long a) { return a + seed; }
        #endif
        static const char *volatile words№[] = {"abcdXX", "abcdYY"};
        ‹function› int same№(const char *a, const char *b, size n) { return memcmp(a, b, n) «==¦!=» 0; }
        ---
        SEE(bcmp(x)); for (size n = seed - 47; n < 7; n++) SEE(same№(words№[0], words№[1], n));"#),
    feature("a variable with a library name", 30, r#"
        ‹name=«puts¦putchar¦strcpy¦stpcpy¦strlen¦calloc»›
        #ifndef HAS_‹name›
        #define HAS_‹name›
        // The libraries themselves call these two, and would get an exported variable.
        #define IS_calloc static
        #define IS_strlen static
        #ifndef IS_‹name›
        #define IS_‹name› «static¦»
        #endif
        IS_‹name› volatile unsigned own_‹name› __asm__("‹name›") = ‹k›;
        #endif
        static const char *volatile text№ = "some text";
        A(noinline) ‹linkage› unsigned say№(unsigned x) {
          char copy[16]; const char *text = text№; unsigned h = 0; size n = 0;
          «printf("line\n");¦printf("%c", 'a' + x % 26);¦printf("%s\n", text);»
          «SEE(sprintf(copy, "%s", text));¦sprintf(copy, "%s", text); SEE(copy[x % 4]);»
          while (text[n]) n++;
          char *zeros = (char *)malloc(seed); memset(zeros, 0, seed); SEE(zeros[x % 50] + n); free(zeros);
          return h;
        }
        ---
        SEE(own_‹name›); SEE(say№(‹argument›));"#),
    feature("fortified calls", 70, r#"
        ‹definite› char small№[«8¦24»] «¦= {1}»; «static¦» A(section("fixed")) const char fixed№[«5¦40»] = "abc";
        ‹variable› char other№[«3¦12»]; «static¦» A(tls_model("«initial-exec¦global-dynamic»")) __thread char mine№[9];
        ---
        unsigned before = overflows; fill(small№ + «0¦4», 'x', seed - «48¦20»); SEE(overflows - before); SEE(small№[4]);
        SEE(room(«fixed№¦other№¦mine№¦"literal"» + «0¦2»));"#),
    feature("a table in a section", 30, r#"
        #define ROW№(n) A(used, section("table№")) «static¦» const unsigned row№_##n
        ROW№(a) = ‹k›; ROW№(b) «¦A(aligned(16))» = ‹k›; ROW№(c) = ‹k›;
        extern const unsigned __start_table№[], __stop_table№[];
        ---
        for (const unsigned *row = __start_table№; row < __stop_table№; row++) SEE(*row);
        SEE(row№_b);"#),
    feature("an alias of a function", 35, r#"
        ‹inlining› «static¦¦A(weak)» unsigned taken№(unsigned x) __asm__("taken№");
        unsigned taken№(unsigned x) { return ‹value›; }
        «¦static¦A(weak)¦A(visibility("hidden"))» unsigned also_taken№(unsigned) A(alias("taken№"));
        ---
        SEE(taken№(‹argument›)); SEE(also_taken№(‹argument›));"#),
    feature("an alias of a variable", 35, r#"
        «static¦» «¦const» unsigned real№[«2¦6»] __asm__("real№") = {‹k›, ‹k›};
        extern «¦¦A(weak)¦A(visibility("hidden"))» const unsigned named№[2] A(alias("real№"));
        ---
        SEE(named№[x & 1]); SEE(room(named№));"#),
    feature("calls through pointers", 50, r#"
        ‹function› unsigned taken№_a(unsigned x) { return ‹value›; }
        ‹function› unsigned taken№_b(unsigned x) { return ‹value›; }
        A(noinline) static unsigned direct№(unsigned x) { return ‹value› + seed; }
        ‹function› unsigned apply№(unsigned (*f)(unsigned), unsigned x) { return f(x) + direct№(x); }
        static unsigned (*«const¦volatile¦» choices№[])(unsigned) = {taken№_a, taken№_b};
        static unsigned (*volatile chosen№)(unsigned);
        ---
        SEE(apply№(«taken№_a¦choices№[x & 1]», ‹argument›)); chosen№ = choices№[«1¦x & 1»]; SEE(LANDS(chosen№));"#),
    feature("a static that is written in secret", 30, r#"
        static unsigned level№ = ‹k›;
        «A(constructor«¦(200)») static void taken№(void) { level№ = ‹k›; }¦
         A(constructor) static void taken№(void) { __asm__("incl %0" : "+m"(level№)); }¦
         static unsigned *const volatile way№ = &level№; A(constructor) static void taken№(void) { *way№ += 4; }¦»
        ‹function› unsigned gate№(unsigned x) { return level№ ‹relation› ‹k› ? ‹value› : level№; }
        ---
        SEE(gate№(‹argument›));"#),
    feature("unusual ways out", 40, r#"
        static long back№[40]; static unsigned left№;
        ‹function› void leave№(unsigned x) { if (x ‹relation› ‹k›) longjmp(back№, 1 + x % 3); }
        A(noinline) static unsigned guard№(unsigned x) {
          volatile unsigned n = 1; if (!_setjmp(back№)) { n = 2; leave№(x); n = 3; } return n;
        }
        ‹function› void done№(unsigned *p) { left№ += *p; }
        A(noinline) static unsigned last№(unsigned x) { A(cleanup(done№)) unsigned held = x; return ‹value›; }
        A(noinline) static unsigned tail№(unsigned x) { A(musttail) return last№(‹value›); }
        ---
        SEE(guard№(‹argument›)); SEE(tail№(‹argument›)); SEE(left№);"#),
    feature("labels, lists and resolvers", 30, r#"
        «static¦» unsigned taken№_labels(unsigned x) {
          static void *const next[] = {&&even, &&odd};
          goto *next[x & 1];
        even: return ‹value›;
        odd: return ‹value›;
        }
        ‹linkage› unsigned sum№(int n, ...) {
          __builtin_va_list list; __builtin_va_start(list, n); unsigned h = 0;
          while (n--) SEE(__builtin_va_arg(list, unsigned));
          __builtin_va_end(list); return h;
        }
        static unsigned taken№(unsigned x) { return ‹value›; }
        static void *taken№_resolver(void) __asm__("taken№_resolver");
        static void *taken№_resolver(void) { return (void *)taken№; }
        «static¦» unsigned picked№(unsigned) A(ifunc("taken№_resolver"));
        ---
        SEE(taken№_labels(‹argument›)); SEE(sum№(2, ‹argument›, ‹argument›)); SEE(picked№(‹argument›));"#),
    cxx("exceptions and virtual calls", 40, r#"
        «namespace {¦namespace n№ {»
        struct Base№ { virtual unsigned taken(unsigned x) const { return ‹value›; } unsigned count = ‹k›; };
        struct Heir№ «final¦» : Base№ {
          unsigned taken(unsigned x) const override { if (x ‹relation› ‹k›) throw x + count; return x; }
        };
        unsigned closed№; struct Scope№ { ~Scope№() { closed№++; } };
        Base№ base№; Heir№ heir№;
        «¦A(noinline)» unsigned ask№(const Base№ &of, unsigned x) { Scope№ scope; return of.taken(x); }
        }
        namespace n№ {} using namespace n№;
        ---
        try { SEE(ask№(«heir№¦x & 1 ? base№ : heir№», ‹argument›)); } catch (unsigned thrown) { SEE(thrown); }
        SEE(closed№);"#),
    feature("assembly with labels", 35, r#"
        «‹label=1›‹back=1b›¦‹label=«.Lagain%=¦again_%=»›‹back=‹label››» ‹count=«r¦m»›
        static unsigned laps№ = «1¦4»;
        ‹function› unsigned spin№(unsigned x) {
          unsigned n = x % 5 + 1, k = 0;
          «__asm__("‹label›: addl %2, %1 /* ; .set */ # .macro\n decl %0; jnz ‹back›"
                   : "+&r"(n), "+&r"(k) : "‹count›"(laps№));¦
           __asm__ goto("testl $1, %0; jnz %l[odd]" : : "r"(n) : "cc" : odd); return ‹value›; odd:»
          return k;
        }
        ---
        SEE(spin№(‹argument›)); SEE(spin№(‹argument›));"#),
    feature("assembly that names a static", 20, r#"
        A(used) static unsigned secret№ __asm__("secret№") = ‹k›;
        ‹function› void bump№(void) { __asm__ volatile("addl $3, secret№(%%rip)" : : : "memory", "cc"); }
        ---
        SEE(secret№); bump№(); SEE(secret№);"#),
    feature("a table made by assembly", 35, r#"
        ‹row=«.pushsection rows№,\"«a¦aw»\"«¦,@progbits»\n«¦.balign 4\n¦.p2align 3\n»»›
        A(noinline) void first№(void) { __asm__ volatile("‹row›.long ‹k›\n.popsection"); }
        A(noinline) void second№(void) { __asm__ volatile("‹row›.long %c0, ‹k›\n.popsection" : : "i"(‹k›)); }
        extern const unsigned __start_rows№[], __stop_rows№[];
        ---
        for (const unsigned *row = __start_rows№; row < __stop_rows№; row++) SEE(*row);"#),
    entangled("a table whose rows depend on each other", r#"
        void first№(void) { __asm__ volatile(".pushsection rows№,\"a\"\n.byte 1\n.popsection"); }
        void second№(void) {
          __asm__ volatile(".pushsection rows№«¦,1,\"a\"¦,\"a\"\n.byte 2\n.balign 4»\n.byte 3\n.popsection");
        }
        extern const char __start_rows№[], __stop_rows№[];
        ---
        for (const char *row = __start_rows№; row < __stop_rows№; row++) SEE(*row);"#),
    entangled("a table in a group", r#"
        #define ROW№(n) \
          __asm__ volatile(".pushsection rows№,\"aG\",@progbits,g№«¦_%=»,comdat\n.byte " #n "\n.popsection" :)
        void first№(void) { ROW№(1); } void second№(void) { ROW№(2); }
        extern const char __start_rows№[], __stop_rows№[];
        ---
        for (const char *row = __start_rows№; row < __stop_rows№; row++) SEE(*row);"#),
    entangled("numbered statements", r#"
        #define SITE№ { unsigned id; __asm__ volatile("movl $%=, %0" : "=r"(id)); return id; }
        A(noinline) unsigned here№(void) SITE№ A(noinline) unsigned there№(void) SITE№
        ---
        SEE(here№() == there№());"#),
    entangled("a symbol set behind a comment", r#"
        void setter№(void) { __asm__ volatile("«/* quiet */¦nop # quiet\n» .set magic№, ‹k›"); }
        ---
        unsigned n; __asm__("movl $magic№, %0" : "=r"(n)); SEE(n);"#),
];
