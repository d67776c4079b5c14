#pragma once

// The macros that wrap a library. docs/vocabulary.md explains them.

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <boost/preprocessor/arithmetic/dec.hpp>
#include <boost/preprocessor/cat.hpp>
#include <boost/preprocessor/control/iif.hpp>
#include <boost/preprocessor/punctuation/is_begin_parens.hpp>
#include <boost/preprocessor/punctuation/remove_parens.hpp>
#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_trailing_params.hpp>
#include <boost/preprocessor/seq/enum.hpp>
#include <boost/preprocessor/seq/size.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <cstdarg>
#include <cstddef>

#include <compart/compart.hpp>
#include <compart/describe/describe.hpp>
#include <compart/describe/mistakes.hpp>
#include <compart/describe/structs.hpp>
#include <compart/describe/words.hpp>
#include <compart/gate/route.hpp>
#include <compart/replace.hpp>
#include <compart/start/entry.hpp>

// Otherwise gcc follows each error in a declaration with a page of the macros below.
#pragma GCC system_header

/// Names a library, and the shared object that holds it. Options may follow. Each of its functions
/// that has no COMPART_WRAP is gated by name.
#define COMPART_LIBRARY(library, soname, ...) COMPART_DETAIL_LIBRARY(library, #library, soname, __VA_ARGS__)
#define COMPART_DETAIL_LIBRARY(library, name, soname, ...)                                                \
  COMPART_DETAIL_IN(                                                                                      \
      library, COMPART_DETAIL_READ_ONLY(                                                                  \
                   library_##library) inline constinit std::atomic<const ::compart::detail::compartment*> \
                   compart_home;                                                                          \
      inline constexpr auto compart_library =                                                             \
          ::compart::detail::library_declaration{name, soname, &compart_home}.with({__VA_ARGS__});        \
      [[gnu::used, gnu::retain,                                                                           \
        gnu::section("compart_libraries")]] static const ::compart::detail::library_declaration* const    \
          compart_library_listed = &compart_library;)                                                     \
  static_assert(true)

/// Declares a type that the library allocates and the application only passes back. `remade_from_arguments`
/// may follow.
#define COMPART_HANDLE(library, name, type, ...)                                                           \
  COMPART_DETAIL_IN(library,                                                                               \
                    inline constexpr ::compart::detail::record name{#type, 0, true, {}, {}, __VA_ARGS__};) \
  static_assert(sizeof(type*) != 0)

/// The same, where the application may read some fields: (field, description)(field, description)...
#define COMPART_HANDLE_WITH_FIELDS(library, name, type, fields) \
  COMPART_DETAIL_RECORD(library, name, type, true, fields)

/// Describes a struct that the application allocates: its pointers and unions, and the numbers that they
/// need.
#define COMPART_STRUCT(library, name, type, fields) COMPART_DETAIL_RECORD(library, name, type, false, fields)

/// Declares a struct that the application allocates and only the library understands.
#define COMPART_STATE(library, name, type)                                                                 \
  COMPART_DETAIL_IN(library, inline constexpr auto name = ::compart::detail::describe_state<type>(#type);) \
  static_assert(true)

/// Describes a function pointer type that the library calls.
#define COMPART_CALLBACK(library, name, pointer_type, parameters, outcome) \
  COMPART_DETAIL_IF_SEQUENCE(parameters, COMPART_DETAIL_CALLBACK)          \
  (library, name, parameters, outcome, pointer_type)
#define COMPART_DETAIL_CALLBACK(library, name, parameters, outcome, pointer_type)                 \
  COMPART_DETAIL_IN(library, COMPART_DETAIL_PARAMETERS(name, std::remove_pointer_t<pointer_type>, \
                                                       parameters, outcome, true);                \
                    inline constexpr ::compart::detail::signature name =                          \
                        ::compart::detail::make_signature<std::remove_pointer_t<pointer_type>>(   \
                            #pointer_type, compart_##name##_fields.list(), outcome);)             \
  static_assert(true)

/// Describes one way to call a variadic function, whose type is written out: int(db*, int, double).
#define COMPART_CASE(library, name, function_type, parameters, outcome)                                  \
  COMPART_DETAIL_IN(library, COMPART_DETAIL_PARAMETERS(name, function_type, parameters, outcome, false); \
                    inline constexpr ::compart::detail::signature name =                                 \
                        ::compart::detail::make_signature<function_type, true>(                          \
                            #name, compart_##name##_fields.list(), outcome);                             \
                    static_assert(name.sets == ::compart::detail::setting_scope::none,                   \
                                  "compart: " #name ": a case cannot be a setting");)                    \
  static_assert(true)

/// Puts one function behind the gate: one (description) for each parameter, then the outcome.
#define COMPART_WRAP(library, name, parameters, outcome) \
  COMPART_DETAIL_WRAP(library, name, parameters, outcome, COMPART_DETAIL_FIXED)

/// The same for a function that ends in `const char* format, ...`, described as (format)(format_arguments),
/// or in arguments that one_of(choose) describes.
#define COMPART_WRAP_VARIADIC(library, name, parameters, outcome) \
  COMPART_DETAIL_WRAP(library, name, parameters, outcome, COMPART_DETAIL_VARIADIC)

// Declarations go in a namespace where the vocabulary is visible. Hidden, because each module has its own.
#define COMPART_DETAIL_IN(library, ...)                       \
  namespace compart::words {                                  \
  namespace [[gnu::visibility("hidden")]] library_##library { \
    __VA_ARGS__                                               \
  }                                                           \
  }

#define COMPART_DETAIL_CHECK(name, described)                                                         \
  static_assert(                                                                                      \
      ::compart::detail::mistake_in<#name, ::compart::detail::exact_text<::compart::detail::place_of( \
                                               (described).checked, (described).items)>>(             \
          ::compart::detail::mistake_is<(described).checked.found>{}))

#define COMPART_DETAIL_RECORD(library, name, type, library_owned, fields)                                \
  COMPART_DETAIL_IN(                                                                                     \
      library,                                                                                           \
      namespace compart_##name##_scope {                                                                 \
        using described_type = type;                                                                     \
        enum : std::uint8_t { COMPART_DETAIL_FINISH(COMPART_DETAIL_FIELD_NAME_A fields) };               \
        inline constexpr auto compart_listed = ::compart::detail::describe_fields(                       \
            (library_owned) ? 0 : sizeof(type), {COMPART_DETAIL_FINISH(COMPART_DETAIL_FIELD_A fields)}); \
        inline constexpr auto described =                                                                \
            ::compart::detail::with_unlisted_numbers<type, compart_listed.has_gap>(compart_listed);      \
        COMPART_DETAIL_CHECK(name, described);                                                           \
      } namespace name##_field = compart_##name##_scope;                                                 \
      inline constexpr ::compart::detail::record name = ::compart::detail::make_record(                  \
          #type, sizeof(type), library_owned, compart_##name##_scope::described.list());)                \
  static_assert(true)

// A field is its name, or (label, path).
#define COMPART_DETAIL_LABEL(member) \
  COMPART_DETAIL_APPLY(COMPART_DETAIL_FIRST, BOOST_PP_REMOVE_PARENS(member), )
#define COMPART_DETAIL_PATH(member)                                           \
  COMPART_DETAIL_APPLY(COMPART_DETAIL_SECOND, BOOST_PP_REMOVE_PARENS(member), \
                       BOOST_PP_REMOVE_PARENS(member), )
#define COMPART_DETAIL_APPLY(macro, ...) macro(__VA_ARGS__)
#define COMPART_DETAIL_SECOND(first, second, ...) second

// Each pair of macros walks a sequence of (field, description) by calling the other.
#define COMPART_DETAIL_FINISH(...) COMPART_DETAIL_FINISH_NOW(__VA_ARGS__)
#define COMPART_DETAIL_FINISH_NOW(...) __VA_ARGS__##_END
#define COMPART_DETAIL_FIELD_NAME_A(member, ...) COMPART_DETAIL_LABEL(member), COMPART_DETAIL_FIELD_NAME_B
#define COMPART_DETAIL_FIELD_NAME_B(member, ...) COMPART_DETAIL_LABEL(member), COMPART_DETAIL_FIELD_NAME_A
#define COMPART_DETAIL_FIELD_NAME_A_END
#define COMPART_DETAIL_FIELD_NAME_B_END
#define COMPART_DETAIL_FIELD(member, ...) COMPART_DETAIL_FIELD_AT(COMPART_DETAIL_PATH(member), __VA_ARGS__)
#define COMPART_DETAIL_FIELD_AT(path, ...)                                             \
  {BOOST_PP_STRINGIZE(path), offsetof(described_type, path),                           \
                      ::compart::detail::member_type_of<COMPART_DETAIL_TYPE_AT(path)>, \
                      ::compart::detail::meaning_of(__VA_ARGS__)},
#define COMPART_DETAIL_TYPE_AT(path) std::remove_reference_t<decltype(std::declval<described_type&>().path)>
#define COMPART_DETAIL_FIELD_A(...) COMPART_DETAIL_FIELD(__VA_ARGS__) COMPART_DETAIL_FIELD_B
#define COMPART_DETAIL_FIELD_B(...) COMPART_DETAIL_FIELD(__VA_ARGS__) COMPART_DETAIL_FIELD_A
#define COMPART_DETAIL_FIELD_A_END
#define COMPART_DETAIL_FIELD_B_END

// Gives the macro if the text is (one)(one)..., and otherwise one that says so. Each pair walks the sequence,
// and leaves something behind for an element with a comma.
#define COMPART_DETAIL_IF_SEQUENCE(text, macro) \
  COMPART_DETAIL_UNLESS_ANY(macro, COMPART_DETAIL_NO_SEQUENCE, COMPART_DETAIL_LEFT_OF(text))
#define COMPART_DETAIL_LEFT_OF(text) \
  BOOST_PP_IIF(BOOST_PP_IS_BEGIN_PARENS(text), COMPART_DETAIL_WALK, COMPART_DETAIL_FIRST)(text)
#define COMPART_DETAIL_WALK(text) COMPART_DETAIL_FINISH(COMPART_DETAIL_STEP_A text)
#define COMPART_DETAIL_STEP_A(first, ...) __VA_OPT__(comma) COMPART_DETAIL_STEP_B
#define COMPART_DETAIL_STEP_B(first, ...) __VA_OPT__(comma) COMPART_DETAIL_STEP_A
#define COMPART_DETAIL_STEP_A_END
#define COMPART_DETAIL_STEP_B_END
#define COMPART_DETAIL_UNLESS_ANY(macro, otherwise, ...) COMPART_DETAIL_FIRST(__VA_OPT__(otherwise, ) macro, )
#define COMPART_DETAIL_NO_SEQUENCE(library, name, ...)                                                       \
  static_assert(false, "compart: " #name                                                                     \
                       ": put each parameter's description in parentheses of its own, with nothing between " \
                       "them: (value)(c_string)")

// The sequence () stands for no parameters.
#define COMPART_DETAIL_FIRST(first, ...) first
#define COMPART_DETAIL_ARITY(parameters) \
  COMPART_DETAIL_ARITY_OF(BOOST_PP_SEQ_SIZE(parameters), BOOST_PP_SEQ_ENUM(parameters))
#define COMPART_DETAIL_ARITY_OF(size, ...) COMPART_DETAIL_FIRST(__VA_OPT__(size, ) 0, )

#define COMPART_DETAIL_PARAMETERS(name, function_type, parameters, outcome, is_callback)                    \
  inline constexpr auto compart_##name##_fields =                                                           \
      ::compart::detail::describe_parameters(::compart::detail::c_function<function_type>::chains,          \
                                             ::compart::detail::c_function<function_type>::arity,           \
                                             {value, BOOST_PP_SEQ_ENUM(parameters)}, outcome, is_callback); \
  COMPART_DETAIL_CHECK(name, compart_##name##_fields)

#define COMPART_DETAIL_PARAMETER(unused, index, name) \
  ::compart::detail::parameter_of<compart_##name##_type, index> a##index
#define COMPART_DETAIL_RESULT(name) ::compart::detail::c_function<compart_##name##_type>::result
#define COMPART_DETAIL_PASS(name) \
  ::compart::detail::pass_gate<COMPART_DETAIL_RESULT(name), compart_##name##_way>

#define COMPART_DETAIL_FIXED_COUNT(parameters) COMPART_DETAIL_ARITY(parameters)
#define COMPART_DETAIL_FIXED_HEAD(name, count) \
  COMPART_DETAIL_RESULT(name) compart_gate_##name(BOOST_PP_ENUM(count, COMPART_DETAIL_PARAMETER, name))
#define COMPART_DETAIL_FIXED_BODY(name, count)                \
  return COMPART_DETAIL_PASS(name)(compart_##name##_function, \
                                   compart_##name##_binding BOOST_PP_ENUM_TRAILING_PARAMS(count, a));

#define COMPART_DETAIL_VARIADIC_COUNT(parameters) BOOST_PP_DEC(BOOST_PP_SEQ_SIZE(parameters))
#define COMPART_DETAIL_VARIADIC_HEAD(name, count) \
  COMPART_DETAIL_RESULT(name) compart_gate_##name(BOOST_PP_ENUM(count, COMPART_DETAIL_PARAMETER, name), ...)
#define COMPART_DETAIL_VARIADIC_BODY(name, count)                                                    \
  ::compart::detail::variable_arguments rest;                                                        \
  va_start(rest.list, BOOST_PP_CAT(a, BOOST_PP_DEC(count)));                                         \
  return COMPART_DETAIL_PASS(name)(compart_##name##_function,                                        \
                                   compart_##name##_binding BOOST_PP_ENUM_TRAILING_PARAMS(count, a), \
                                   +rest.list);

// Nothing else names the function. A misspelt one finds a stand-in, so that no flood of errors follows.
#define COMPART_DETAIL_FIND(library, name, count)                                                         \
  COMPART_DETAIL_IN(                                                                                      \
      library,                                                                                            \
      namespace compart_##name##_search {                                                                 \
        extern ::compart::detail::undeclared_function<count> name;                                        \
        namespace found {                                                                                 \
        using ::name;                                                                                     \
        inline constexpr auto compart_address = &name;                                                    \
        }                                                                                                 \
      } inline constexpr auto compart_##name##_address = compart_##name##_search::found::compart_address; \
      using compart_##name##_type = std::remove_pointer_t<decltype(compart_##name##_address)>;)

// Defines the function's record and its gate. `second_address` follows the gate's in the record.
#define COMPART_DETAIL_GATE(library, name, parameters, outcome, FORM, count, second_address)        \
  COMPART_DETAIL_IN(                                                                                \
      library, extern "C" inline FORM##_HEAD(name, count);                                          \
      COMPART_DETAIL_PARAMETERS(name, compart_##name##_type, parameters, outcome, false);           \
      COMPART_DETAIL_READ_ONLY(                                                                     \
          library##_##name) inline constinit ::compart::detail::binding compart_##name##_binding{}; \
      inline constexpr ::compart::detail::typed_function<decltype(&compart_gate_##name),            \
                                                         decltype(second_address)>                  \
          compart_##name##_function{{{#library, #name, &compart_home},                              \
                                     ::compart::detail::make_signature<compart_##name##_type>(      \
                                         #name, compart_##name##_fields.list(), outcome),           \
                                     &compart_library,                                              \
                                     &compart_##name##_binding},                                    \
                                    &compart_gate_##name,                                           \
                                    second_address};                                                \
      [[gnu::used, gnu::retain, gnu::aligned(8),                                                    \
        gnu::section("compart_functions")]] static constexpr ::compart::detail::listed_function     \
          compart_##name##_listed{&compart_##name##_function, &compart_library, #name,              \
                                  ::compart::detail::os::symbol_hash(#name)};                       \
      inline constexpr auto compart_##name##_way =                                                  \
          ::compart::detail::short_cut_of(compart_##name##_function.type);                          \
      extern "C" [[gnu::used]] inline FORM##_HEAD(name, count){FORM##_BODY(name, count)})

#define COMPART_DETAIL_LOOKUP(library, name)                                                          \
  template <>                                                                                         \
  struct compart::detail::wrapper_of<::compart::words::library_##library::compart_##name##_address> { \
    static constexpr const wrapped_function* function =                                               \
        &::compart::words::library_##library::compart_##name##_function;                              \
  }

// clang-format off
#define COMPART_DETAIL_WRAP(library, name, parameters, outcome, FORM) \
  COMPART_DETAIL_IF_SEQUENCE(parameters, COMPART_DETAIL_WRAP_NOW)(library, name, parameters, outcome, FORM)
#define COMPART_DETAIL_WRAP_NOW(library, name, parameters, outcome, FORM) \
  COMPART_DETAIL_WRAP_WITH(library, name, parameters, outcome, FORM, FORM##_COUNT(parameters))
#define COMPART_DETAIL_WRAP_WITH(library, name, parameters, outcome, FORM, count)    \
  _Pragma("GCC diagnostic push")                                                \
  _Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\"")               \
  _Pragma("GCC diagnostic ignored \"-Wignored-attributes\"")                    \
  _Pragma("GCC diagnostic ignored \"-Wredundant-decls\"")                       \
  COMPART_DETAIL_FIND(library, name, count) \
  COMPART_DETAIL_GATE(library, name, parameters, outcome, FORM, count, +compart_##name##_address) \
  COMPART_DETAIL_EXPORT_AS(name, ::compart::words::library_##library::compart_##name##_type, compart_gate_##name);                             \
  COMPART_DETAIL_LOOKUP(library, name);                                         \
  _Pragma("GCC diagnostic pop") static_assert(true)
// clang-format on

#else
#include <compart/compart.hpp>
#include <compart/pass_through/wrap.hpp>
#include <compart/replace.hpp>
#endif
