#pragma once

#include <cstddef>
#include <string>

namespace compart::cli {

// The part of LLVM's C interface that edits a check, with LLVM's own names. Only the LLVM that a clang was
// built with reads and writes its intermediate code, so this is looked up there, and not linked.
class llvm {
  // Takes the type of the member that it initialises.
  struct symbol {
    void* address;
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };
  [[nodiscard]] symbol find(const char* name) const;

  std::string path_;
  void* library_;

 public:
  using context = struct opaque_context*;
  using buffer = struct opaque_buffer*;
  using module = struct opaque_module*;
  using block = struct opaque_block*;
  using value = struct opaque_value*;
  using type = struct opaque_type*;
  using builder = struct opaque_builder*;

  // Only the thread that made it may use it. Throws std::runtime_error.
  explicit llvm(const std::string& clang);

#define FUNCTION(result, name, ...) result (*const name)(__VA_ARGS__) = find("LLVM" #name)
  FUNCTION(context, ContextCreate);
  FUNCTION(void, ContextDispose, context);
  FUNCTION(buffer, CreateMemoryBufferWithMemoryRange, const char*, std::size_t, const char*, int);
  FUNCTION(const char*, GetBufferStart, buffer);
  FUNCTION(std::size_t, GetBufferSize, buffer);
  FUNCTION(void, DisposeMemoryBuffer, buffer);
  FUNCTION(int, ParseBitcodeInContext2, context, buffer, module*);
  FUNCTION(buffer, WriteBitcodeToMemoryBuffer, module);

  FUNCTION(value, GetFirstFunction, module);
  FUNCTION(value, GetNextFunction, value);
  FUNCTION(block, GetFirstBasicBlock, value);
  FUNCTION(block, GetNextBasicBlock, block);
  FUNCTION(value, GetFirstInstruction, block);
  FUNCTION(value, GetNextInstruction, value);
  FUNCTION(value, GetBasicBlockTerminator, block);
  FUNCTION(value, IsABranchInst, value);
  FUNCTION(value, IsACallInst, value);
  FUNCTION(value, IsAPHINode, value);
  FUNCTION(value, IsAStoreInst, value);
  FUNCTION(value, IsAUnreachableInst, value);
  FUNCTION(value, GetCalledValue, value);
  FUNCTION(const char*, GetValueName2, value, std::size_t*);
  FUNCTION(unsigned, GetNumSuccessors, value);
  FUNCTION(block, GetSuccessor, value, unsigned);

  FUNCTION(type, IntTypeInContext, context, unsigned);
  FUNCTION(type, PointerTypeInContext, context, unsigned);
  FUNCTION(value, ConstInt, type, unsigned long long, int);
  FUNCTION(value, ConstIntToPtr, value, type);
  FUNCTION(void, SetCondition, value, value);
  FUNCTION(void, SetVolatile, value, int);
  FUNCTION(builder, CreateBuilderInContext, context);
  FUNCTION(void, DisposeBuilder, builder);
  FUNCTION(void, PositionBuilderBefore, builder, value);
  FUNCTION(value, BuildLoad2, builder, type, value, const char*);
  FUNCTION(value, BuildAdd, builder, value, value, const char*);
  FUNCTION(value, BuildStore, builder, value, value);
#undef FUNCTION
};

}  // namespace compart::cli
