"""Each rule of compart wrap, on a header of a few lines."""

from drafting.common import SmallHeaders

HANDLE = "typedef struct t_reader t_reader; t_reader* t_new(void); void t_free(t_reader*);\n"
USES = "(uses(t_reader_handle))"


def returns(result):
    return f"returns({result}).fails_with(nullptr)"


class Rules(SmallHeaders):
    def test_what_the_types_settle_has_no_mark_and_a_guess_has(self):
        self.draft_c("enum t_way { t_up }; double t_mix(int, enum t_way, float); int t_greet(const char* whom);")
        self.assert_described("t_mix", "(value)(value)(value)", "cannot_fail")
        self.assertEqual(self.drafted.remarks("t_mix"), "")
        self.assert_described("t_greet", "(c_string)")
        self.assertIn("// GUESS whom: it ends in a zero.", self.drafted.remarks("t_greet"))

    def test_the_summary_counts_and_names_the_next_step(self):
        self.draft_c("int t_one(void); void* t_two(void); int t_gone(void);", hides=["t_gone"])
        self.assertIn("1 of 2 functions described, 1 left open", self.summary)
        self.assertIn("1 more function that the library does not export", self.summary)
        self.assertTrue(self.summary.endswith("compart check -- COMMAND\n"))

    def test_a_length_is_found_by_name_or_by_place(self):
        self.draft_c("""int t_sum(const void* data, size_t len);
            int t_pair(size_t b_size, size_t a_size, const char* a, const char* b);
            int t_items(const void* from, size_t size, size_t count);
            int t_key(const unsigned char key[16]);
            int t_start(const char* version, int stream_size);""")
        self.assert_described("t_sum", "(in(length_at(1)))(value)")
        self.assert_described("t_pair", "(value)(value)(in(length_at(1)))(in(length_at(0)))")
        self.assert_described("t_items", "(in(product(1, 2)))(value)(value)")
        self.assert_described("t_key", "(in(fixed(16)))")
        self.assert_described("t_start", "(c_string)(value)")

    def test_a_doubtful_length_is_a_question(self):
        self.draft_c("""int t_row(unsigned char* row);
            int t_chunks(const unsigned char* chunk_list, int num_chunks);
            int t_text(const char*, int);
            int t_fill(void* dict, size_t dict_size, size_t dict_capacity);
            int t_get_key(unsigned char* key, size_t* key_len);
            /** If len is negative, the text ends in a zero. */
            int t_either(const char* text, int len);""")
        self.assert_open("t_row", "how long is it?")
        self.assert_open("t_chunks", "how long is it?")
        self.assert_open("t_text", "is the next parameter its length?")
        self.assert_open("t_fill", "is dict_size or dict_capacity its length?")
        self.assert_open("t_get_key", "only get the length?")
        self.assert_open("t_either", "what does a negative len mean?")
        self.assertIn("// So far: (?)(value), ", self.drafted.remarks("t_chunks"))

    def test_an_output_is_out_only_where_the_amount_written_is_known(self):
        self.draft_c(
            """int t_pack(char* dest, size_t* dest_len, char* source, size_t source_len);
            ssize_t t_read(void* buf, size_t size);
            size_t t_fill(void* buf, size_t size);
            void t_measure(int* width, _Bool* is_grey);""",
            "-D_Bool=bool",
        )
        self.assert_described("t_pack", "(out(length_at(1)).used(length_at(1)))(inout)(in(length_at(3)))(value)")
        self.assert_described("t_read", "(out(length_at(1)).used(result))(value)", "fails_with(-1)")
        self.assert_described("t_fill", "(inout(length_at(1)))(value)")
        self.assert_described("t_measure", "(inout)(inout(fixed(1)))")

    def test_attributes_come_before_names_even_if_only_gcc_sees_them(self):
        self.draft_c("""#if __GNUC__ >= 10 && !defined(__clang__)
            #define ACCESS(...) __attribute__((__access__(__VA_ARGS__)))
            #else
            #define ACCESS(...)
            #endif
            ACCESS(__read_only__, 2, 1) ACCESS(write_only, 3) void t_a(int x, char* y, long* z);
            ACCESS(read_write, 1, 3) void t_b(void* source, size_t len, int x);
            void* t_c(int, size_t, size_t) __attribute__((malloc, alloc_size(2, 3)));
            char* t_d(int) __attribute__((malloc));
            unsigned char* t_e(int* size) __attribute__((malloc));
            void t_f(const char*, ...) __attribute__((format(printf, 1, 2)));""")
        self.assert_described("t_a", "(value)(in(length_at(0)))(out)")
        self.assertEqual(self.drafted.remarks("t_a"), "")
        self.assert_described("t_b", "(inout(length_at(2)))(value)(value)")
        self.assert_described("t_c", "(value)(value)(value)", "returns(allocation(product(1, 2))).fails_with(nullptr)")
        self.assert_described("t_d", "(value)", "returns(owned(c_string)).fails_with(nullptr)")
        self.assert_described("t_e", "(inout.even_if_null())", "returns(owned(in(length_at(0)))).fails_with(nullptr)")
        self.assert_described("t_f", "(format)(format_arguments)")

    def test_a_handle_has_its_roles(self):
        self.draft_c(f"""{HANDLE} typedef struct t_page t_page;
            int t_reset(t_reader*); int t_close(t_reader*); int t_close_entry(t_reader*);
            t_reader* t_clone(const t_reader*); t_reader* t_parent(t_reader*); int t_merge(t_reader*, t_reader*);
            int t_open_page(t_reader*, t_page** page); void t_destroy_page(t_reader*, t_page** page);
            const char* t_message(t_reader*); const char* t_version(void);""")
        self.assert_described("t_new", "()", "returns(creates(t_reader_handle)).fails_with(nullptr)")
        self.assert_described("t_free", "(destroys(t_reader_handle))", "fails_quietly")
        self.assert_described("t_reset", "(resets(t_reader_handle))")
        self.assert_described("t_close_entry", USES)
        self.assert_open("t_close", "is the handle gone after this call?")
        self.assert_described("t_clone", USES, "returns(creates(t_reader_handle).copy_of(0)).fails_with(nullptr)")
        self.assert_open("t_merge", "gone once it is part of the other?")
        self.assert_open("t_parent", "is the handle new")
        self.assert_described("t_open_page", f"{USES}(yields(creates(t_page_handle).part_of(0)))")
        self.assert_described("t_destroy_page", f"{USES}(through(destroys(t_page_handle)))")
        self.assert_described("t_message", USES, "returns(borrowed(c_string)).fails_with(nullptr)")
        self.assert_described("t_version", "()", "returns(constant(c_string))")

    def test_a_name_for_void_is_a_handle_and_another_headers_struct_is_none(self):
        self.draft_c(
            "typedef void* t_db; t_db t_open(void); int t_close(t_db); struct t_alien; int t_a(struct t_alien*);"
        )
        self.assert_described("t_close", "(destroys(t_db_handle))")
        self.assert_open("t_a", "no function here makes one")

    def test_a_stream_is_a_struct_that_serves_as_a_handle(self):
        self.draft_c("""typedef struct { const char* next_in; unsigned avail_in; char* next_out; unsigned avail_out;
                void* state; void* (*alloc)(void* opaque, size_t size); void (*free)(void*, void*); void* opaque;
            } t_stream;
            int t_pack_init(t_stream*); int t_pack(t_stream*); int t_pack_end(t_stream*); int t_tune(t_stream*);
            int t_level(const t_stream*);""")
        self.assert_described("t_level", "(uses(t_stream_struct))")
        self.assert_described("t_pack_init", "(creates(t_stream_struct))")
        self.assert_described("t_pack", "(uses(t_stream_struct).streaming(inout))")
        self.assert_described("t_pack_end", "(destroys(t_stream_struct))")
        self.assert_open("t_tune", "does this call use the struct's buffers?")
        for each in (
            "(next_out, out(length_at(avail_out)).advancing())",
            "(state, compart::words::opaque)",
            "(user_data)(value), returns(allocation(length_at(1)))",
            "(user_data)(deallocation), cannot_fail",
        ):
            self.assertIn(each, self.drafted.text)

    def test_what_a_handle_may_go_on_using_is_kept(self):
        self.draft_c(f"""{HANDLE} t_reader* t_open_memory(const void* data, size_t size);
            int t_feed(t_reader*, const void* data, size_t size);
            /** The data must outlive the reader. */
            int t_use(t_reader*, const void* data, size_t size);
            int t_set_output(t_reader*, void* out, size_t size);
            int t_first(t_reader*, const void* data, size_t size);
            /* The data must outlive the reader. */

            int t_second(t_reader*, const void* data, size_t size);""")
        self.assert_described("t_open_memory", "(in(length_at(1)).kept())(value)")
        self.assert_described("t_feed", f"{USES}(in(length_at(2)))(value)")
        self.assert_described("t_use", f"{USES}(in(length_at(2)).kept())(value)")
        self.assert_described("t_second", f"{USES}(in(length_at(2)))(value)")
        self.assert_open("t_set_output", "does the library go on writing it")

    def test_a_callback_comes_with_its_user_data(self):
        self.draft_c(f"""{HANDLE} typedef void (*t_on_text)(void* user, const char* text, int len);
            typedef int t_on_end(void*);
            void t_set_handlers(t_reader*, t_on_text, t_on_end*, void* data);
            void t_each(int visit(void*, const char* name), void* data);
            void t_watch(t_reader*, void (*on_row)(void* user, unsigned char* row), void* user);
            int t_bind(t_reader*, const void* data, size_t size, void (*)(void*));""")
        callbacks = "(callback(t_on_text_callback))(callback(t_on_end_callback))"
        self.assert_described("t_set_handlers", f"{USES}{callbacks}(user_data.kept())")
        self.assertIn("::t_on_text, (user_data)(in(length_at(2)))(value), cannot_fail", self.drafted.text)
        self.assert_described("t_each", "(callback(visit_callback))(user_data)")
        self.assert_open("t_watch", "in this callback, row: how long is it?")
        self.assert_open("t_bind", "may it be a number that is no function?")

    def test_a_library_that_jumps(self):
        self.draft_c(f"""{HANDLE} jmp_buf* t_set_jump(t_reader*, void (*jump)(jmp_buf, int));
            void t_set_errors(t_reader*, void (*on_error)(t_reader*, const char*)); void t_decode(t_reader*);""")
        self.assert_described(
            "t_set_jump", f"{USES}(callback(jump_callback))", "returns(jump_buffer).even_if_poisoned()"
        )
        self.assertIn("(jump_buffer)(value), never_returns", self.drafted.text)
        self.assertIn("(c_string), handles_errors", self.drafted.text)
        self.assert_described("t_decode", USES, "fails_by_handler")

    def test_files_and_formats(self):
        self.draft_c(f"""{HANDLE} t_reader* t_open(const char* path, const char* mode); t_reader* t_fdopen(int fd);
            int t_dump(FILE*); int t_dumpfd(long what, int output, int flags); int t_copy_fd(int flags, int to_fd);
            int t_find(t_reader*, const char* filename);
            int t_printf(const char* format, ...); int t_vprintf(const char* format, va_list);
            int t_configure(int option, ...); int t_query(const char* format, ...);""")
        self.assert_described("t_open", "(path.opened_as(1))(c_string)")
        self.assert_described("t_fdopen", "(descriptor.kept())")
        self.assert_described("t_dump", "(file)")
        self.assert_described("t_dumpfd", "(value)(descriptor)(value)")
        self.assert_described("t_copy_fd", "(value)(descriptor)")
        self.assert_described("t_find", f"{USES}(c_string)")
        self.assert_described("t_printf", "(format)(format_arguments)")
        self.assert_described("t_vprintf", "(format)(format_arguments)")
        self.assert_open("t_configure", "printf's format?")
        self.assert_open("t_query", "printf's format?")

    def test_an_error_value_comes_from_the_header(self):
        self.draft_c(f"""{HANDLE} #define t_IO_ERROR (-2)
            enum t_status {{ t_NO_ERROR, t_PARSE_ERROR }};
            int t_step(t_reader*); int t_is_done(t_reader*); enum t_status t_run(t_reader*);
            void t_skip(t_reader*, int* error); void t_set_level(int level);""")
        self.assert_described("t_step", USES, "fails_with(t_IO_ERROR)")
        self.assert_described("t_is_done", USES, "cannot_fail")
        self.assert_described("t_run", USES, "fails_with(t_PARSE_ERROR)")
        self.assert_described("t_skip", f"{USES}(inout)", "cannot_fail")
        self.assert_described("t_set_level", "(value)", "cannot_fail.sets_for_library()")

    def test_structs(self):
        self.draft_c("""typedef struct { int x, y; } t_point; typedef struct { long a[3]; } t_wide;
            typedef struct { const void* src; size_t size, pos; } t_input;
            typedef union { int a; float* b; } t_either; typedef struct { int a : 3, *b; } t_bits;
            typedef struct { char a[296], *b; } t_large; typedef struct t_node { struct t_node* next; } t_node;
            t_point t_origin(void); int t_draw(const t_point* points, int count); int t_move(t_point*);
            int t_take(t_input*); int t_by_value(t_point); t_wide t_widen(void); int t_a(t_either*);
            int t_b(t_bits*); int t_c(t_large*); int t_d(const t_node*);""")
        self.assert_described("t_origin", "()", "returns(value.of(t_point_struct))")
        self.assert_described("t_draw", "(in(length_at(1)).of(t_point_struct))(value)")
        self.assert_described("t_move", "(inout(t_point_struct))")
        self.assert_described("t_take", "(inout(t_input_struct))")
        self.assertIn("(src, in(length_at(size)).from_position(pos))", self.drafted.text)
        self.assert_open("t_by_value", "or a pointer can be passed")
        self.assert_open("t_widen", "16 bytes")
        self.assert_open("t_a", "cannot be listed")
        self.assert_open("t_b", "cannot be listed")
        self.assert_open("t_c", "304 bytes")
        self.assert_open("t_d", "in t_node, next:")

    def test_a_cursor_may_be_a_pair_of_parameters(self):
        self.draft_c("""int t_step(size_t* avail_in, const char** next_in, size_t* avail_out, char** next_out);
            int t_convert(char** inbuf, size_t* inbytesleft, char** outbuf, size_t* outbytesleft);
            int t_encode(char** out, size_t* out_size);
            int t_drain(size_t* avail_out, char** next_out, size_t* total_out);""")
        reads, writes = "(through(in(length_at({})).advancing()))", "(through(out(length_at({})).advancing()))"
        self.assert_described("t_step", f"(inout){reads.format(0)}(inout){writes.format(2)}")
        self.assert_described("t_convert", f"{reads.format(1)}(inout){writes.format(3)}(inout)")
        self.assert_described("t_drain", f"(inout){writes.format(0)}(inout)")
        self.assert_open("t_encode", "a place for a pointer")

    def test_a_comment_may_give_a_constant_length(self):
        self.draft_c(r"""#define t_TAG_SIZE 12U
            /** \param[in] in A buffer of t_TAG_SIZE bytes.
                \param[out] out Room for exactly 4 bytes. */
            int t_digest(const unsigned char* in, unsigned char* out);
            /** @param key A multiple of 16 bytes.
                @return A buffer of 8 bytes. */
            int t_mix(const unsigned char* key);""")
        self.assert_described("t_digest", "(in(fixed(12)))(inout(fixed(4)))")
        self.assertIn("GUESS in: by the comment, it has t_TAG_SIZE bytes.", self.drafted.remarks("t_digest"))
        self.assert_open("t_mix", "how long is it?")

    def test_a_name_may_give_the_width_of_a_stored_integer(self):
        self.draft_c("""unsigned t_load_be32(const unsigned char* at); void t_put_u16_le(unsigned char* at, unsigned v);
            unsigned t_get_varint32(const unsigned char* at); void t_write_int32(char* text, int v);
            unsigned t_read_u32(const unsigned char* at, int offset);""")
        self.assert_described("t_load_be32", "(in(fixed(4)))")
        self.assert_described("t_put_u16_le", "(inout(fixed(2)))(value)")
        for each in ("t_get_varint32", "t_write_int32", "t_read_u32"):
            self.assert_open(each, "how long is it?")

    def test_a_handle_that_takes_blocks_back_gives_them_to_the_caller(self):
        allocators = f"{HANDLE} void* t_malloc(t_reader*, size_t size); void* t_calloc(t_reader*, size_t size);"
        self.draft_c(allocators + "void t_free_block(t_reader*, void* block);")
        self.assert_described("t_malloc", f"{USES}(value)", returns("owned(out(length_at(1)).uninitialised())"))
        self.assert_described("t_calloc", f"{USES}(value)", returns("owned(in(length_at(1)))"))
        self.draft_c(allocators)
        self.assert_open("t_malloc", "how long does it last?")

    def test_a_result_may_be_the_buffer_that_was_passed(self):
        self.draft_c("""char* t_line(char* buf, int len); unsigned char* t_draw_into(unsigned char* rgb, size_t size);
            /** With no buffer, it allocates one. */
            char* t_folder(char* buf, size_t size);""")
        self.assert_described("t_line", "(inout(length_at(1)))(value)", returns("borrowed(c_string).as_passed()"))
        self.assert_described(
            "t_draw_into", "(inout(length_at(1)))(value)", returns("borrowed(in(fixed(1))).as_passed()")
        )
        self.assert_open("t_folder", "how long does it last?")

    def test_a_handle_lends_const_bytes_with_their_length(self):
        self.draft_c(f"""{HANDLE} const void* t_profile(t_reader*, size_t* size);
            const unsigned char* t_take(t_reader*, size_t* size); const char* t_title(t_reader*, size_t* size);""")
        measures = f"{USES}(inout.even_if_null())"
        self.assert_described("t_profile", measures, returns("borrowed(in(length_at(1)))"))
        self.assert_described("t_take", measures, returns("borrowed(in(length_at(1))).until_next()"))
        self.assert_open("t_title", "does it end in a zero")

    def test_a_call_may_yield_memory_and_its_length(self):
        self.draft_c(f"""{HANDLE} int t_block(t_reader*, const void** data, size_t* size);
            int t_get_profile(const t_reader*, char** name, unsigned char** profile, int* profile_len);
            int t_export(t_reader*, unsigned char** data, size_t* size);
            /** The caller frees the data. */
            int t_get_copy(const t_reader*, unsigned char** data, size_t* size);
            /** @param text Set to a newly allocated string. */
            int t_show(char** text);
            int t_get_row(const t_reader*, char* row[4]);""")
        self.assert_open("t_get_row", "how many pointers are there")
        lent = "(yields(borrowed(in(length_at({})))))(inout.even_if_null())"
        self.assert_described("t_block", USES + lent.format(2))
        self.assert_described("t_get_profile", f"{USES}(yields(borrowed(c_string))){lent.format(3)}")
        self.assert_described("t_show", "(yields(owned(c_string)))")
        self.assert_open("t_export", "a place for a pointer")
        self.assert_open("t_get_copy", "a place for a pointer")

    def test_a_new_handle_may_fill_an_output_in_later_calls(self):
        self.draft_c(f"""{HANDLE} t_reader* t_new_into(unsigned char* output, size_t size);
            t_reader* t_init_static(void* workspace, size_t size); int t_step(t_reader*);
            int t_row(const t_reader*);""")
        self.assert_described("t_new_into", "(synced(inout(length_at(1))).kept())(value)")
        self.assert_described("t_step", "(uses(t_reader_handle).streaming(inout))")
        self.assert_described("t_row", USES)
        self.assert_open("t_init_static", "does the library go on writing it")
        self.draft_c(f"{HANDLE} t_reader* t_open(int (*put)(void*, int), void* out); int t_step(t_reader*);")
        self.assert_described("t_step", USES)

    def test_a_const_struct_leads_to_inputs(self):
        self.draft_c("""typedef struct { const char* name; const void* salt; size_t salt_len; } t_options;
            typedef struct { void* base; size_t len; } t_piece;
            typedef struct { const char* text; int text_len; } t_note;
            int t_check(const t_options*); int t_defaults(t_options*); int t_show(const t_note*);
            int t_write(const t_piece* pieces, int count); int t_read(const t_piece* pieces, int count);""")
        self.assert_described("t_check", "(in(t_options_struct))")
        self.assertIn("(name, c_string)\n  (salt, in(length_at(salt_len)))", self.drafted.text)
        self.assert_described("t_write", "(in(length_at(1)).of(t_piece_struct))(value)")
        self.assert_open("t_read", "base: what does it point to, and who sets it?")
        self.assert_open("t_defaults", "name: what does it point to, and who sets it?")
        self.assert_open("t_show", "or is text_len its length?")

    def test_a_calendar_time_may_have_no_zone(self):
        self.draft_c("#include <time.h>\nint t_stamp(const struct tm*);")
        self.assertIn("(tm_zone, opaque)", self.drafted.text)

    def test_a_struct_with_no_pointer_needs_no_list_of_fields(self):
        self.draft_c("""typedef union { int a; float b; } t_either; typedef struct { int a : 3; } t_bits;
            typedef struct { char a[300]; } t_large; typedef struct { int count; int items[]; } t_growing;
            int t_a(t_either*); int t_b(const t_bits*); int t_c(t_large*); int t_d(t_growing*);
            typedef struct { char a[320] __attribute__((aligned(64))); } t_lanes; int t_e(t_lanes*);""")
        self.assert_open("t_e", "its alignment of 64?")
        self.assert_described("t_a", "(inout(t_either_state))")
        self.assert_described("t_b", "(in(t_bits_state))")
        self.assert_described("t_c", "(synced(inout(t_large_state)))")
        self.assert_open("t_d", "cannot be listed")

    def test_a_comment_may_say_how_a_handle_begins_or_ends(self):
        self.draft_c(f"""{HANDLE} int t_decode(t_reader** made);
            /** If old is not null, it is reinitialized. */
            t_reader* t_init(t_reader* old);
            /** @param part It is freed if the call succeeds. */
            int t_join(t_reader* whole, t_reader* part);
            typedef struct {{ void* state; }} t_job;
            int t_job_init(t_job*, t_reader** made); void t_job_end(t_job*);""")
        self.assert_described("t_decode", "(yields(creates(t_reader_handle)))")
        self.assert_described("t_init", USES, returns("creates(t_reader_handle).or_resets()"))
        self.assert_described("t_join", f"{USES}(destroys(t_reader_handle).merged())")
        self.assert_open("t_job_init", "or in a later call")

    def test_only_success_makes_a_handle(self):
        self.draft_c(f"""{HANDLE} typedef enum {{ t_OK, t_NO_MEMORY, t_DATA_ERROR }} t_status;
            t_status t_open(t_reader** made); t_status t_step(t_reader*);""")
        self.assert_described(
            "t_open", "(yields(creates(t_reader_handle)))", "fails_with(t_DATA_ERROR).errors_except<t_OK>()"
        )
        self.assert_described("t_step", USES, "fails_with(t_DATA_ERROR)")

    def test_a_buffer_is_kept_for_each_slot(self):
        self.draft_c(f"{HANDLE} int t_bind(t_reader*, int index, const void* data, size_t size);")
        self.assert_described("t_bind", f"{USES}(value)(in(length_at(3)).kept_for(1))(value)")
