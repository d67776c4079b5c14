#pragma once

// Everything that is particular to the CPU. Another architecture is another folder with the same files.

#include <compart/arch/x86_64/calling_convention.hpp>
#include <compart/arch/x86_64/export_stub.hpp>
#include <compart/arch/x86_64/float_mode.hpp>
#include <compart/arch/x86_64/key_rights.hpp>
#include <compart/arch/x86_64/own_stack.hpp>
#include <compart/arch/x86_64/relocations.hpp>
#include <compart/arch/x86_64/resume.hpp>
#include <compart/arch/x86_64/shadow_stack.hpp>
#include <compart/arch/x86_64/signal_context.hpp>
#include <compart/arch/x86_64/stack_switch.hpp>
#include <compart/arch/x86_64/system_call.hpp>

// These refer to functions of later layers, which include them.
#define COMPART_DETAIL_CALLBACK_STUBS <compart/arch/x86_64/callback_stubs.hpp>
#define COMPART_DETAIL_NAMED_CALL <compart/arch/x86_64/named_call.hpp>
#define COMPART_DETAIL_PLAIN_CALL <compart/arch/x86_64/plain_call.hpp>
#define COMPART_DETAIL_TIMER_STUBS <compart/arch/x86_64/timer_stubs.hpp>
#define COMPART_DETAIL_LOOKUP_STUBS <compart/arch/x86_64/lookup_stubs.hpp>
