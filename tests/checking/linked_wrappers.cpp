#include "mistaken.hpp"
