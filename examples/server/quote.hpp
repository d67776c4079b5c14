#pragma once

#include "http.hpp"

http::response answer_quote(std::span<const char> body);
