/* Unwind tables that no compiler here writes, assembled byte by byte into a small ELF file. */
#include <dwarf.h>
#include <elf.h>
#include <glib.h>

#include "tests/unit/unit.h"
#include "unwind/sources/cfi/expression.h"

#define HEADER_AT 0x100
#define TABLE_AT 0x120
#define CELL_AT 0x3f0
#define CODE_AT 0x400
#define FILE_SIZE 0x500
#define BYTES(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ })

static void put(GByteArray *file, uint64_t value, guint size)
{
	g_byte_array_append(file, (const uint8_t *)&value, size);
}

static void put_pointer(GByteArray *file, uint8_t encoding, uint64_t value)
{
	static const guint sizes[] = { 8, 0, 2, 4, 8 };

	if ((encoding & 0x70) == DW_EH_PE_aligned)
		put(file, 0, -file->len % 8);
	if (encoding & DW_EH_PE_indirect)
		value = CELL_AT;
	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		value -= file->len;
	if (sizes[encoding & 7])
		put(file, value, sizes[encoding & 7]);
	else
		put(file, (value & 0x7f) | 0x80 | value >> 7 << 8, 2);
}

static void end_entry(GByteArray *file, guint start)
{
	uint32_t length = file->len - start - 4;

	memcpy(file->data + start, &length, sizeof(length));
}

static void put_headers(GByteArray *file)
{
	Elf64_Ehdr header = { .e_ident = { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB,
					   EV_CURRENT },
			      .e_type = ET_DYN,
			      .e_machine = EM_X86_64,
			      .e_phoff = sizeof(header),
			      .e_phentsize = sizeof(Elf64_Phdr),
			      .e_phnum = 2 };
	Elf64_Phdr segments[] = {
		{ .p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_filesz = FILE_SIZE },
		{ .p_type = PT_GNU_EH_FRAME, .p_vaddr = HEADER_AT }
	};

	g_byte_array_append(file, (const uint8_t *)&header, sizeof(header));
	g_byte_array_append(file, (const uint8_t *)segments, sizeof(segments));
	while (file->len < HEADER_AT)
		put(file, 0, 1);
	g_byte_array_append(file, BYTES(1, DW_EH_PE_udata4, DW_EH_PE_omit, DW_EH_PE_omit));
	put(file, TABLE_AT, 4);
	while (file->len < TABLE_AT)
		put(file, 0, 1);
}

static void append_row(void *text, const struct unspool_row *row)
{
	g_string_append_printf(text, "%d: %s\n", (int)(row->start - CODE_AT), row->rule);
}

/* The rows of one 64-byte function with this program. */
static void assert_rows(uint8_t encoding, const uint8_t *program, size_t size, const char *expected)
{
	g_autoptr(GByteArray) file = g_byte_array_new();
	g_autoptr(GString) rows = g_string_new(NULL);
	struct unspool_image *image;
	guint start;

	put_headers(file);
	put(file, 0, 8);
	g_byte_array_append(file, BYTES(3, 'z', 'P', 'L', 'R', 0, 1, 0x78, 16, 5, DW_EH_PE_udata2,
					0, 0, DW_EH_PE_udata2, encoding, DW_CFA_def_cfa, 7, 8,
					DW_CFA_offset | 16, 1));
	end_entry(file, TABLE_AT);
	start = file->len;
	put(file, 0, 4);
	put(file, file->len - TABLE_AT, 4);
	put_pointer(file, encoding, CODE_AT);
	put_pointer(file, encoding & 0x0f, 64);
	g_byte_array_append(file, BYTES(2, 0, 0));
	g_byte_array_append(file, program, (guint)size);
	end_entry(file, start);
	while (file->len < FILE_SIZE)
		put(file, file->len == CELL_AT ? CODE_AT : 0, file->len == CELL_AT ? 8 : 1);

	assert_int_equal(unspool_image_open_memory(file->data, file->len, NULL, &image),
			 UNSPOOL_OK);
	unspool_image_rows(image, UNSPOOL_METHOD_CFI, CODE_AT, CODE_AT + 64, append_row, rows);
	unspool_image_unref(image);
	assert_string_equal(rows->str, expected);
}

UNIT_TEST(every_pointer_encoding)
{
	static const uint8_t numbers[] = { DW_EH_PE_absptr, DW_EH_PE_uleb128, DW_EH_PE_udata2,
					   DW_EH_PE_udata4, DW_EH_PE_udata8,  DW_EH_PE_sleb128,
					   DW_EH_PE_sdata2, DW_EH_PE_sdata4,  DW_EH_PE_sdata8 };
	static const uint8_t bases[] = { 0, DW_EH_PE_pcrel, DW_EH_PE_textrel, DW_EH_PE_datarel,
					 DW_EH_PE_pcrel | DW_EH_PE_indirect };

	for (size_t number = 0; number < sizeof(numbers); number++) {
		for (size_t base = 0; base < sizeof(bases); base++)
			assert_rows(numbers[number] | bases[base], BYTES(0),
				    "0: cfa=rsp+8 ra=[cfa-8]\n");
	}
	assert_rows(DW_EH_PE_aligned, BYTES(0), "0: cfa=rsp+8 ra=[cfa-8]\n");
}

UNIT_TEST(ways_to_advance_and_define_the_cfa)
{
	assert_rows(DW_EH_PE_udata2,
		    BYTES(DW_CFA_advance_loc1, 1, DW_CFA_def_cfa_offset_sf, 0x7e,
			  DW_CFA_advance_loc2, 2, 0, DW_CFA_def_cfa_sf, 6, 0x7d,
			  DW_CFA_advance_loc4, 3, 0, 0, 0, DW_CFA_def_cfa_register, 3,
			  DW_CFA_set_loc, 9, CODE_AT >> 8, DW_CFA_def_cfa_expression, 5,
			  DW_OP_breg7, 8, DW_OP_deref, DW_OP_plus_uconst, 8),
		    "0: cfa=rsp+8 ra=[cfa-8]\n1: cfa=rsp+16 ra=[cfa-8]\n3: cfa=rbp+24 ra=[cfa-8]\n"
		    "6: cfa=rbx+24 ra=[cfa-8]\n9: cfa=[rsp+8]+8 ra=[cfa-8]\n");
}

UNIT_TEST(ways_to_save_a_register)
{
	assert_rows(
		DW_EH_PE_udata2,
		BYTES(DW_CFA_def_cfa_offset, 64, DW_CFA_offset_extended, 3, 2,
		      DW_CFA_offset_extended_sf, 4, 0x7f, DW_CFA_GNU_negative_offset_extended, 5, 2,
		      DW_CFA_val_offset, 6, 1, DW_CFA_val_offset_sf, 8, 0x7f, DW_CFA_register, 9, 2,
		      DW_CFA_undefined, 10, DW_CFA_expression, 11, 1, DW_OP_lit0,
		      DW_CFA_val_expression, 12, 1, DW_OP_lit0, DW_CFA_offset | 13, 3,
		      DW_CFA_same_value, 13, DW_CFA_offset | 14, 3, DW_CFA_restore_extended, 14,
		      DW_CFA_offset | 20, 4, DW_CFA_GNU_args_size, 16),
		"0: cfa=rsp+64 ra=[cfa-8] rbx=[cfa-16] rsi=[cfa+8] rdi=[cfa+16] rbp=cfa-8 r8=cfa+8 "
		"r9=rcx r10=lost r11=[expression] r12=expression\n");
}

UNIT_TEST(remembered_state_and_popped_slots)
{
	assert_rows(DW_EH_PE_udata2,
		    BYTES(DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 6, 2, DW_CFA_advance_loc | 1,
			  DW_CFA_remember_state, DW_CFA_def_cfa_offset, 8, DW_CFA_advance_loc | 1,
			  DW_CFA_restore_state, DW_CFA_advance_loc | 1, DW_CFA_undefined, 16),
		    "0: cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]\n1: cfa=rsp+8 ra=[cfa-8]\n"
		    "2: cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]\n3: root\n");
}

UNIT_TEST(damage_gives_no_rule_from_there_on)
{
	const char *expected = "0: cfa=rsp+8 ra=[cfa-8]\n4: unknown\n";

	assert_rows(DW_EH_PE_udata2, BYTES(DW_CFA_advance_loc | 4, DW_CFA_restore_state), expected);
	assert_rows(DW_EH_PE_udata2, BYTES(DW_CFA_advance_loc | 4, 0x3e, 0), expected);
	assert_rows(DW_EH_PE_udata2, BYTES(DW_CFA_advance_loc | 4, DW_CFA_expression, 3, 99),
		    expected);
}

static bool evaluate(const uint8_t *bytes, size_t size, uint64_t *ret)
{
	struct expression_inputs inputs = { .arch = &arch_x86_64 };

	return expression_evaluate(bytes, size, &inputs, ret);
}

static void assert_value(const uint8_t *bytes, size_t size, int64_t expected)
{
	uint64_t value;

	assert_true(evaluate(bytes, size, &value));
	assert_int_equal(value, expected);
}

UNIT_TEST(expressions)
{
	assert_value(BYTES(DW_OP_const1s, 0xf9, DW_OP_lit2, DW_OP_div), -3);
	assert_value(BYTES(DW_OP_const2u, 0xff, 0xff, DW_OP_lit7, DW_OP_mod), 1);
	assert_value(BYTES(DW_OP_consts, 0x70, DW_OP_lit2, DW_OP_shra, DW_OP_abs), 4);
	assert_value(BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit7, DW_OP_rot, DW_OP_minus, DW_OP_minus),
		     8);
	assert_value(BYTES(DW_OP_lit1, DW_OP_lit5, DW_OP_swap, DW_OP_over, DW_OP_shl, DW_OP_xor),
		     37);
	assert_value(BYTES(DW_OP_lit1, DW_OP_neg, DW_OP_lit0, DW_OP_lt), 1);
	/* Counts 3 down to 0. */
	assert_value(BYTES(DW_OP_lit3, DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_bra, 0xfa, 0xff),
		     0);
}

UNIT_TEST(faulty_expressions_fail)
{
	uint64_t value;

	assert_false(evaluate(BYTES(DW_OP_lit1, DW_OP_lit0, DW_OP_div), &value));
	assert_false(evaluate(BYTES(DW_OP_plus), &value));
	assert_false(evaluate(BYTES(DW_OP_skip, 0xfd, 0xff), &value));
	assert_false(evaluate(BYTES(DW_OP_skip, 0x10, 0), &value));
	assert_false(evaluate(BYTES(DW_OP_lit1, DW_OP_skip, 0xfc, 0xff), &value));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_pointer_encoding),
		cmocka_unit_test(ways_to_advance_and_define_the_cfa),
		cmocka_unit_test(ways_to_save_a_register),
		cmocka_unit_test(remembered_state_and_popped_slots),
		cmocka_unit_test(damage_gives_no_rule_from_there_on),
		cmocka_unit_test(expressions),
		cmocka_unit_test(faulty_expressions_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
