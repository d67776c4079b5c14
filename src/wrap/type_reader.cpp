#include "type_reader.hpp"

namespace compart::wrap {
namespace {

std::string identity_of(CXType record) {
  return text_of(clang_getCursorUSR(clang_getTypeDeclaration(record)));
}

std::size_t size_of(CXType type) {
  return static_cast<std::size_t>(std::max(clang_Type_getSizeOf(type), 0LL));
}

std::vector<CXCursor> children_of_kind(CXCursor parent, CXCursorKind kind) {
  std::vector<CXCursor> children = children_of(parent);
  std::erase_if(children, [&](CXCursor each) { return each.kind != kind; });
  return children;
}

void read_number(CXType type, c_type& made) {
  if (type.kind == CXType_Enum) {
    const CXCursor declaration = clang_getTypeDeclaration(type);
    for (const CXCursor& each : children_of_kind(declaration, CXCursor_EnumConstantDecl))
      made.enumerators.push_back({name_of(each), clang_getEnumConstantDeclValue(each)});
    type = clang_getCanonicalType(clang_getEnumDeclIntegerType(declaration));
  }
  if (made.size > sizeof(void*)) return;
  if (type.kind == CXType_Float || type.kind == CXType_Double) made.is = sort::floating;
  if (type.kind >= CXType_Bool && type.kind <= CXType_LongLong) made.is = sort::integer;
  made.is_signed = type.kind >= CXType_Char_S && type.kind <= CXType_LongLong;
  made.is_char = type.kind == CXType_Char_S || type.kind == CXType_Char_U;
  made.is_bool = type.kind == CXType_Bool;
}

bool is_global(CXCursor declaration) {
  const CXCursorKind parent = clang_getCursorSemanticParent(declaration).kind;
  return parent == CXCursor_TranslationUnit || parent == CXCursor_LinkageSpec ||
         parent == CXCursor_UnexposedDecl;
}

}  // namespace

type_reader::type_reader(const std::vector<CXCursor>& declarations, std::map<std::string, c_record>& records)
    : records_{records} {
  for (const CXCursor& each : declarations) {
    if (each.kind != CXCursor_TypedefDecl) continue;
    const CXType named = clang_getCanonicalType(clang_getTypedefDeclUnderlyingType(each));
    if (named.kind == CXType_Record && clang_isConstQualifiedType(named) == 0)
      first_typedefs_.emplace(identity_of(named), name_of(each));
  }
}

c_type type_reader::read(CXType type, CXCursor declaration) {
  const CXType canonical = clang_getCanonicalType(type);
  c_type made;
  made.spelling = text_of(clang_getTypeSpelling(type));
  made.is_const = clang_isConstQualifiedType(canonical) != 0;
  while (type.kind == CXType_Typedef || type.kind == CXType_Elaborated) {
    if (type.kind == CXType_Elaborated) {
      type = clang_Type_getNamedType(type);
      continue;
    }
    declaration = clang_getTypeDeclaration(type);
    made.aliases.push_back(name_of(declaration));
    type = clang_getTypedefDeclUnderlyingType(declaration);
  }
  if (type.kind != canonical.kind) type = canonical;
  if (type.kind != CXType_Void && type.kind != CXType_FunctionProto) made.size = size_of(canonical);
  switch (type.kind) {
    case CXType_Void: made.is = sort::nothing; break;
    case CXType_Pointer:
      made.is = sort::pointer;
      made.target = std::make_shared<c_type>(read(clang_getPointeeType(type), declaration));
      break;
    case CXType_ConstantArray:
    case CXType_IncompleteArray: {
      c_type element = read(clang_getArrayElementType(type), declaration);
      element.is_const |= made.is_const;
      made.is = sort::array;
      made.bound = static_cast<std::size_t>(std::max(clang_getArraySize(type), 0LL));
      made.target = std::make_shared<c_type>(std::move(element));
      break;
    }
    case CXType_FunctionProto:
      made.is = sort::function;
      made.function = std::make_shared<c_function>(read_signature(type, declaration));
      break;
    case CXType_Record:
      made.is = sort::record;
      made.record = read_record(canonical);
      break;
    default: read_number(canonical, made);
  }
  return made;
}

// An array or a function is passed as a pointer.
c_type type_reader::read_parameter(CXType type, CXCursor declaration) {
  c_type made = read(type, declaration);
  if (made.is == sort::function) {
    made.target = std::make_shared<c_type>(made);
    made.spelling = "std::add_pointer_t<" + made.spelling + ">";
    made.aliases.clear();
  }
  if (made.target != nullptr) made.is = sort::pointer;
  return made;
}

c_function type_reader::read_signature(CXType type, CXCursor declaration) {
  c_function made;
  made.result = read(clang_getResultType(type), clang_getNullCursor());
  made.is_variadic = clang_isFunctionTypeVariadic(type) != 0;
  if (clang_getFunctionTypeCallingConv(type) != CXCallingConv_C)
    made.obstacle = "It has a calling convention of its own.";
  const auto count = static_cast<unsigned>(std::max(clang_getNumArgTypes(type), 0));
  const std::vector<CXCursor> named = children_of_kind(declaration, CXCursor_ParmDecl);
  for (unsigned index = 0; index < count; ++index) {
    const CXCursor parameter = named.size() == count ? named[index] : clang_getNullCursor();
    made.parameters.push_back({name_of(parameter), read_parameter(clang_getArgType(type, index), parameter)});
  }
  return made;
}

const c_record* type_reader::read_record(CXType type) {
  const auto [place, is_new] = records_.try_emplace(identity_of(type));
  c_record& record = place->second;
  if (!is_new) return &record;
  const CXCursor declaration = clang_getTypeDeclaration(type);
  const bool is_union = declaration.kind == CXCursor_UnionDecl;
  if (const auto alias = first_typedefs_.find(place->first); alias != first_typedefs_.end()) {
    record.name = alias->second;
    record.spelling = "::" + record.name;
  } else if (const std::string tag = name_of(declaration);
             !tag.empty() && tag.find(' ') == std::string::npos && is_global(declaration)) {
    record.name = tag;
    record.spelling = (is_union ? "union ::" : "struct ::") + tag;
  }
  record.is_complete = clang_Type_getSizeOf(type) >= 0;
  record.size = size_of(type);
  record.alignment = static_cast<std::size_t>(std::max(clang_Type_getAlignOf(type), 0LL));
  record.is_regular = !is_union;
  if (record.is_complete) read_fields(type, record);
  return &record;
}

void type_reader::read_fields(CXType type, c_record& record) {
  std::vector<CXCursor> fields;
  const auto add = [](CXCursor field, CXClientData list) {
    static_cast<std::vector<CXCursor>*>(list)->push_back(field);
    return CXVisit_Continue;
  };
  clang_Type_visitFields(type, add, &fields);
  std::size_t covered = 0;
  for (const CXCursor& each : fields) {
    c_variable field{name_of(each), read(clang_getCursorType(each), each)};
    const auto offset = static_cast<std::size_t>(clang_Cursor_getOffsetOfField(each)) / 8;
    record.is_regular &= !field.name.empty() && field.name.find(' ') == std::string::npos &&
                         clang_Cursor_isBitField(each) == 0 && field.type.size != 0 &&
                         offset - covered < sizeof(void*);
    covered = offset + field.type.size;
    record.fields.push_back(std::move(field));
  }
  record.is_regular &= !fields.empty() && record.size - covered < sizeof(void*);
}

}  // namespace compart::wrap
