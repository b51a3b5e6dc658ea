/* Where HotSpot keeps what we read, from its own tables: gHotSpotVMStructs and gHotSpotVMTypes. */
#pragma once

#include "profiler/runtimes/vm.h"

/* Each field goes by the names that it has had, from JDK 8 on. */
#define HOTSPOT_FIELDS(X)                                                                    \
	X(major_version, "Abstract_VM_Version::_vm_major_version")                           \
	X(old_version, "JDK_Version::_current")                                              \
	X(only_heap, "CodeCache::_heap")                                                     \
	X(heaps, "CodeCache::_heaps")                                                        \
	X(array_length, "GenericGrowableArray::_len GrowableArrayBase::_len")                \
	X(array_data, "GrowableArray<int>::_data")                                           \
	X(heap_memory, "CodeHeap::_memory")                                                  \
	X(heap_segment_map, "CodeHeap::_segmap")                                             \
	X(heap_segment_bits, "CodeHeap::_log2_segment_size")                                 \
	X(space_start, "VirtualSpace::_low_boundary")                                        \
	X(space_end, "VirtualSpace::_high_boundary")                                         \
	X(block_is_used, "HeapBlock::Header::_used")                                         \
	X(block_size, "HeapBlock")                                                           \
	X(blob_name, "CodeBlob::_name")                                                      \
	X(blob_size, "CodeBlob::_size")                                                      \
	X(frame_words, "CodeBlob::_frame_size")                                              \
	X(code_start, "CodeBlob::_code_offset CodeBlob::_code_begin")                        \
	X(data_start, "CodeBlob::_data_offset")                                              \
	X(mutable_data, "CodeBlob::_mutable_data")                                           \
	X(relocation_size, "CodeBlob::_relocation_size")                                     \
	X(nmethod_size, "nmethod")                                                           \
	X(method, "nmethod::_method CompiledMethod::_method")                                \
	X(compile_id, "nmethod::_compile_id")                                                \
	X(original_pc, "nmethod::_orig_pc_offset")                                           \
	X(deopt_handler, "nmethod::_deoptimize_offset CompiledMethod::_deopt_handler_begin " \
			 "nmethod::_deopt_handler_offset")                                   \
	X(handle_deopt_handler,                                                              \
	  "nmethod::_deoptimize_mh_offset CompiledMethod::_deopt_mh_handler_begin "          \
	  "nmethod::_deopt_mh_handler_offset")                                               \
	X(immutable_data, "nmethod::_immutable_data")                                        \
	X(metadata, "nmethod::_metadata_offset")                                             \
	X(scopes, "nmethod::_scopes_data_offset CompiledMethod::_scopes_data_begin")         \
	X(pcs, "nmethod::_scopes_pcs_offset")                                                \
	X(dependencies, "nmethod::_dependencies_offset")                                     \
	X(pc_size, "PcDesc")                                                                 \
	X(pc_offset, "PcDesc::_pc_offset")                                                   \
	X(pc_scope, "PcDesc::_scope_decode_offset")                                          \
	X(const_method, "Method::_constMethod")                                              \
	X(const_method_size, "ConstMethod")                                                  \
	X(const_method_words, "ConstMethod::_constMethod_size")                              \
	X(constants, "ConstMethod::_constants")                                              \
	X(method_flags, "ConstMethod::_flags ConstMethod::_flags._flags")                    \
	X(bytecode_size, "ConstMethod::_code_size")                                          \
	X(name_index, "ConstMethod::_name_index")                                            \
	X(pool_size, "ConstantPool")                                                         \
	X(pool_holder, "ConstantPool::_pool_holder")                                         \
	X(file_index_in_pool, "ConstantPool::_source_file_name_index")                       \
	X(file_index_in_class, "InstanceKlass::_source_file_name_index")                     \
	X(class_name, "Klass::_name")                                                        \
	X(symbol_length, "Symbol::_length")                                                  \
	X(symbol_length_and_count, "Symbol::_length_and_refcount")                           \
	X(symbol_body, "Symbol::_body")                                                      \
	X(counters_start, "PerfMemory::_start")                                              \
	X(counters_end, "PerfMemory::_top")                                                  \
	X(first_counter, "PerfDataPrologue::entry_offset")                                   \
	X(counter_size, "PerfDataEntry::entry_length")                                       \
	X(counter_name, "PerfDataEntry::name_offset")                                        \
	X(counter_value, "PerfDataEntry::data_offset")                                       \
	X(call_stub_return, "StubRoutines::_call_stub_return_address")

/* No offset or size is larger, so a struct's head fits in a buffer of this many bytes. */
#define MAX_STRUCT_SIZE 1024
#define MAX_CODE_HEAPS 8

struct field {
	/* An offset, the address of a static field, or the size of a type. */
	uint64_t place;
	/* In bytes. 0 if this JVM lacks the field. */
	uint8_t width;
};

struct code_heap {
	uint64_t start;
	uint64_t end;
	uint64_t segment_map;
	unsigned segment_bits;
};

struct layout {
#define X(name, names) struct field name;
	HOTSPOT_FIELDS(X)
#undef X
	unsigned version;
	struct code_heap code_heaps[MAX_CODE_HEAPS];
	size_t heap_count;
	/* The return address of every call from native code into Java. */
	uint64_t entry_return;
};

struct hotspot {
	struct vm vm;
	const struct unspool_arch *arch;
	bool has_fields;
	bool is_ready;
	uint64_t tried_at;
	struct layout layout;
};

struct vm_build *hotspot_detect(struct elf_file *file);
/* Reads the layout, once the JVM has started. Returns whether it is known. */
bool hotspot_is_ready(struct hotspot *jvm);

/* From a copy of its struct. */
static inline uint64_t field_in(const void *copy, struct field field)
{
	return number_at(copy, field.place, field.width);
}

/* Of the struct at `address` in the process, which is 0 for a static field. */
static inline uint64_t field_read(struct hotspot *jvm, uint64_t address, struct field field)
{
	return remote_number(&jvm->vm.remote, address + field.place, field.width);
}
