#include "drafter.hpp"

#include "attributes.hpp"
#include "cli/output_file.hpp"
#include "draft_text.hpp"
#include "header_reader.hpp"
#include "library.hpp"
#include "parsing.hpp"
#include "rules.hpp"

namespace compart::wrap {
namespace {

void require_shared_function(const c_header& header, const inclusion& headers, const library_file& library) {
  if (!header.functions.empty()) return;
  const auto sample =
      std::ranges::find_if(library.exports, [](const std::string& each) { return each[0] != '_'; });
  const bool is_cpp_library = sample == library.exports.end() && library.exports.begin()->starts_with("_Z");
  if (is_cpp_library || is_only_cpp(headers)) {
    throw std::runtime_error{
        fmt::format("{} is a C++ header, and only C functions can be described. Gate the library by name "
                    "instead: compart "
                    "run --gate {} -- COMMAND",
                    headers.names(), library.soname)};
  }
  throw std::runtime_error{fmt::format(
      "{} and {} share no function: the header does not declare {}, for example. Check that they belong "
      "together, and add -- -DNAME if a macro hides the declarations.",
      headers.names(), library.path, sample != library.exports.end() ? *sample : *library.exports.begin())};
}

// Even --force does not mean that.
void refuse_input_as_output(const std::string& output, const inclusion& headers,
                            const library_file& library) {
  std::error_code error;
  const auto is_output = [&](const std::string& path) {
    return std::filesystem::equivalent(path, output, error);
  };
  if (is_output(library.path) || std::ranges::any_of(headers.headers, is_output, &inclusion::header::path))
    throw std::runtime_error{fmt::format("cannot write {:?}: the draft is made from it.", output)};
}

}  // namespace

std::string write_draft(const request& asked) {
  cli::check_output(asked.output, asked.may_overwrite);
  const library_file library = find_library(asked.library);
  inclusion headers{asked.headers, asked.flags, asked.output};
  refuse_input_as_output(asked.output, headers, library);

  c_header header = read_header(parse_headers(headers), library.exports);
  require_shared_function(header, headers, library);
  read_attributes(headers, header.functions);

  const draft drafted = draft_header(header);
  const library_names names{asked.name.empty() ? library.name : asked.name, library.soname};
  cli::write_output(asked.output, wrapper_text(drafted, header, headers, names), asked.may_overwrite);
  return summary_text(drafted, header, headers, asked.output);
}

}  // namespace compart::wrap
