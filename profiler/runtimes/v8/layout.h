/* Where V8 keeps what we read, from the v8dbg_* constants that node's binary defines. */
#pragma once

#include "profiler/runtimes/vm.h"

/* The value of a constant that this V8 lacks, and that has no default. */
#define ABSENT INT32_MIN

/*
 * Each goes by the names that it has had. A name that ends in __ matches any type after it. The
 * default is for the versions that leave the constant out.
 */
#define V8_CONSTANTS(X)                                                                          \
	X(smi_shift, "SmiShiftSize", ABSENT)                                                     \
	X(instance_type, "class_Map__instance_type__", ABSENT)                                   \
	X(array_data, "class_FixedArray__data__", ABSENT)                                        \
	X(string_length, "class_String__length__", ABSENT)                                       \
	X(string_chars, "class_SeqOneByteString__chars__", ABSENT)                               \
	X(string_resource, "class_ExternalString__resource__", ABSENT)                           \
	X(cons_first, "class_ConsString__first__", ABSENT)                                       \
	X(cons_second, "class_ConsString__second__", ABSENT)                                     \
	X(sliced_parent, "class_SlicedString__parent__", ABSENT)                                 \
	X(sliced_offset, "class_SlicedString__offset__", ABSENT)                                 \
	X(thin_actual, "class_ThinString__actual__", ABSENT)                                     \
	X(function_shared, "class_JSFunction__shared__", ABSENT)                                 \
	X(shared_data, "class_SharedFunctionInfo__function_data__", 8)                           \
	X(shared_name, "class_SharedFunctionInfo__name_or_scope_info__", ABSENT)                 \
	X(shared_script,                                                                         \
	  "class_SharedFunctionInfo__script__ class_SharedFunctionInfo__script_or_debug_info__", \
	  ABSENT)                                                                                \
	X(scope_local_count, "scopeinfo_idx_ncontextlocals", ABSENT)                             \
	X(scope_locals, "scopeinfo_idx_first_vars", ABSENT)                                      \
	X(script_source, "class_Script__source__", ABSENT)                                       \
	X(script_name, "class_Script__name__", ABSENT)                                           \
	X(script_line_ends, "class_Script__line_ends__", ABSENT)                                 \
	X(bytecode_data, "class_BytecodeArray__data__", ABSENT)                                  \
	X(before_bytecode_positions, "class_BytecodeArray__wrapper__", 24)                       \
	X(code_start, "class_Code__instruction_start__", 40)                                     \
	X(code_flags, "class_Code__flags__", 48)                                                 \
	X(code_size, "class_Code__instruction_size__", 56)                                       \
	X(baseline_kind, "CodeKindBaseline", ABSENT)                                             \
	X(kind_mask, "CodeKindFieldMask", ABSENT)                                                \
	X(deopt_literals, "DeoptimizationDataLiteralArrayIndex", 2)                              \
	X(deopt_id, "DeoptimizationDataOptimizationIdIndex", 5)                                  \
	X(deopt_shared,                                                                          \
	  "DeoptimizationDataSharedFunctionInfoIndex "                                           \
	  "DeoptimizationDataSharedFunctionInfoWrapperIndex "                                    \
	  "DeoptimizationDataWrappedSharedFunctionInfoIndex",                                    \
	  6)                                                                                     \
	X(deopt_inlinings, "DeoptimizationDataInliningPositionsIndex", 7)                        \
	X(slot_context, "off_fp_context", ABSENT)                                                \
	X(slot_function, "off_fp_function", ABSENT)                                              \
	X(slot_bytecode, "off_fp_bytecode_array", ABSENT)                                        \
	X(slot_bytecode_offset, "off_fp_bytecode_offset", ABSENT)                                \
	X(wasm_frame, "frametype_WasmFrame", -1)                                                 \
	X(bytecode_type, "type_BytecodeArray__", ABSENT)                                         \
	X(code_type, "type_Code__", ABSENT)                                                      \
	X(interpreter_data_type, "type_InterpreterData__", ABSENT)                               \
	X(scope_type, "type_ScopeInfo__", ABSENT)                                                \
	X(script_type, "type_Script__", ABSENT)                                                  \
	X(shared_type, "type_SharedFunctionInfo__", ABSENT)                                      \
	X(bytes_type, "type_ByteArray__", ABSENT)                                                \
	X(trusted_bytes_type, "type_TrustedByteArray__", -1)                                     \
	X(stream_type, "type_InstructionStream__", -1)

/* Bytecodes have operands of one, two or four bytes, as their prefix says. */
#define OPERAND_SCALES 3

struct v8_build {
	struct vm_build head;
#define X(name, names, fallback) int32_t name;
	V8_CONSTANTS(X)
#undef X
	/* The size of each bytecode, for each scale. The count is 0 if the binary lacks the table.
	 */
	size_t bytecode_count;
	uint8_t bytecode_sizes[OPERAND_SCALES * (UINT8_MAX + 1)];
};

struct v8 {
	struct vm vm;
	/* From a Map to its instance type, for the few Maps of the objects that we read. */
	struct pair_table *types;
	/* The Map of the objects that hold instructions, or 0 until one is found. */
	uint64_t holder_map;
	/* From a hash of a script to the GArray of its lines' ends, and the bytes of them all. */
	GHashTable *scripts;
	size_t script_bytes;
	/* From a pc in V8's own code, alone or with a closure, to whether it is the interpreter's.
	 */
	struct pair_table *verdicts;
};

struct vm_build *v8_detect(struct elf_file *file);

static inline const struct v8_build *layout_of(const struct v8 *v8)
{
	return (const struct v8_build *)v8->vm.build;
}
