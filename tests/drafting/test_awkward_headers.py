"""Headers that would keep a plain draft from compiling."""

from drafting.common import SmallHeaders


class AwkwardHeaders(SmallHeaders):
    def test_what_no_gate_can_stand_for_is_left_alone(self):
        self.draft_c(
            f"""int t_twenty({", ".join(["int"] * 20)}); int t_more({", ".join(["int"] * 21)});
            long double t_precise(void); int t_renamed(int) __asm__("t_other"); int t_gone(int);
            static int t_own(int unused) {{ return 1; }}
            inline int t_both(int a) {{ return a; }}
            __attribute__((deprecated)) int t_old(int); int t_old(int);""",
            hides=["t_gone"],
        )
        self.assertEqual(set(self.drafted.descriptions), {"t_twenty", "t_old"})
        self.assert_open("t_more", "only 20 parameters")
        self.assert_open("t_renamed", "sends its calls to t_other")
        self.assert_open("t_both", "second definition")
        self.assertIn("//   t_gone\n//   t_own\n", self.drafted.text)

    def test_a_type_may_have_attributes(self):
        self.draft_c("""typedef void* (__attribute__((alloc_size(1))) *t_alloc_fn)(size_t size);
            typedef struct { int old __attribute__((deprecated)); } t_options;
            void t_configure(t_alloc_fn, const t_options*);""")
        self.assert_described("t_configure", "(callback(t_alloc_callback))(in(t_options_struct))")

    def test_a_function_with_an_overload_for_cpp_is_left_alone(self):
        self.draft("""#ifdef __cplusplus
            int t_twice(long); namespace t_more { int t_half(long); } using t_more::t_half;
            extern "C" {
            #endif
            int t_twice(int); int t_half(int); int t_once(int);
            #ifdef __cplusplus
            }
            #endif""")
        self.assertEqual(list(self.drafted.descriptions), ["t_once"])
        self.assert_open("t_half", "overload")

    def test_names_that_clash_with_the_vocabulary(self):
        self.draft_c(
            """typedef struct { int value, in; } path; typedef struct file file;
            file* t_open(void); int t_walk(const path*); int fixed(int); int t_fast(int);
            int t_each(void (*)(const path*));
            #define t_fast(x) ((x) + 1)
            #define uses 1
            #define value(x) x
            int t_use(file*);""",
            exports=["fixed"],
        )
        self.assertEqual(len(self.drafted.descriptions), 6)
        for macro in ("t_fast", "uses", "value"):
            self.assertIn(f'#pragma pop_macro("{macro}")', self.drafted.text)
        # They would upset the drafts that follow.
        with open(self.drafts[-1], "a") as draft:
            draft.write("static_assert(value(uses) == 1);\n#undef uses\n#undef value\n")

    def test_a_header_gets_what_it_needs_first(self):
        self.draft("#ifdef WANTED\nint t_dump(FILE*, uint32_t);\n#endif", "-D", "WANTED=2", "-lm")
        self.assert_described("t_dump", "(file)(value)")
        self.assertIn("#define WANTED 2\n", self.drafted.text)
        self.assertIn('#include <stdio.h>\n#include <stdint.h>\nextern "C" {\n', self.drafted.text)

    def test_a_header_may_only_include_others(self):
        (self.kept_folder / "part.inc").write_text("int part_of_it(int);\n")
        self.draft('#include <stdlib.h>\n#include "part.inc"', exports=["part_of_it"])
        self.assertEqual(list(self.drafted.descriptions), ["part_of_it"])
